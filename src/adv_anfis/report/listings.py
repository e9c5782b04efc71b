"""The tables that are not grids of models by ε."""

import math
from typing import Any

import pandas as pd

from adv_anfis.report.contrasts import MEASURES
from adv_anfis.report.grids import MODEL, SPREAD_NOTE, models_in, of_model, summarised
from adv_anfis.report.labels import in_order, model_name, title
from adv_anfis.report.published import CLAIMS, CREDIT, claim_status, published_rows
from adv_anfis.report.study import Study
from adv_anfis.report.table import MISSING, Table
from adv_anfis.results.outcomes import NORMALIZED_WARNING, format_eps
from adv_anfis.results.statistics import FEWEST_SEEDS
from adv_anfis.results.store import slug
from adv_anfis.support.variants import qualified


def _by_model(rows: pd.DataFrame) -> list[tuple[str, str, pd.DataFrame]]:
    """(data set, model name, its rows), in the paper's order."""
    groups = dict(iter(rows.groupby(["dataset_label", *MODEL])))
    keys = ((dataset, *model) for dataset in in_order(rows["dataset_label"]) for model in models_in(rows))
    return [(key[0], model_name(*key[:0:-1]), groups[key]) for key in keys if key in groups]


def difference_text(contrast: Any) -> str:
    measure = MEASURES[contrast.measure]
    interval = "" if math.isnan(contrast.low) else f" ({measure.shown(contrast.low)} to {measure.shown(contrast.high)})"
    return f"{measure.shown(contrast.mean)}{measure.unit}{interval}"


def verdict_text(contrast: Any) -> str:
    measure = MEASURES[contrast.measure]
    if contrast.verdict == "undecided":
        return f"undecided: could have seen {measure.shown(contrast.detectable, '')}{measure.unit}"
    if contrast.verdict == "equivalent":
        return f"equivalent within {measure.scaled(measure.margin):.0f}{measure.unit.removesuffix('s')}"
    return str(contrast.verdict)


def contrast_table(contrasts: pd.DataFrame, protocol: str) -> Table:
    own = contrasts[contrasts["protocol"] == protocol]
    rows = [
        [
            *(
                model,
                qualified(head, condition),
                MEASURES[measure].title,
                str(contrast.datasets),
                verdict_text(contrast),
            ),
            *(difference_text(contrast), str(contrast.seeds), MISSING if pd.isna(contrast.p) else f"{contrast.p:.3f}"),
        ]
        for condition, head, model in models_in(own)
        for measure in MEASURES
        for contrast in of_model(own[own["measure"] == measure], (condition, head, model)).itertuples()
    ]
    header = ["Backbone", "Head", "Measure", "Data sets", "Verdict", "Difference (95% interval)", "Seeds", "p"]
    attack = "the worst case over attacks" if protocol == "pixel" else "PGD and Square"
    note = (
        f"Head minus FC, paired by seed and averaged over data sets and ε, under {attack}. Verdicts and p carry Holm's "
        f"correction over the backbones, and need {FEWEST_SEEDS} seeds; the intervals are uncorrected."
    )
    warning = f"{NORMALIZED_WARNING} " * (protocol == "normalized")
    return Table(f"{protocol}-contrasts", f"Each head against FC ({protocol})", header, rows, warning + note, names=5)


def claims_table(contrasts: pd.DataFrame) -> Table:
    rows = []
    fuzzy = contrasts[contrasts["head_label"].str.contains(title("anfis"))]
    for backbone, claim, expected in CLAIMS:
        own = fuzzy[fuzzy["model_label"].str.split(" ").str[0] == title(backbone)]
        for model in models_in(own) or [("", title("anfis"), title(backbone))]:
            found = {(contrast.protocol, contrast.measure): contrast for contrast in of_model(own, model).itertuples()}
            wanted = ("normalized", "robustness_ratio"), ("pixel", "robustness_ratio"), ("pixel", "log_radius")
            texts = [
                f"{difference_text(found[k])}: {verdict_text(found[k])}" if k in found else MISSING for k in wanted
            ]
            status = claim_status(str(found[wanted[0]].verdict) if wanted[0] in found else None, expected)
            rows.append([claim, model_name(*model[::-1]), status, *texts])
    header = ["Claim", "Model", "Status", "Ratio (normalized)", "Ratio (pixel)", "Breaking radius (pixel)"]
    note = f"The status rests on the mean ratio of Figures 1 and 2. {NORMALIZED_WARNING} {MISSING} was not run."
    return Table("claims", "The paper's three claims", header, rows, note, names=6)


def published_table(study: Study) -> Table:
    paper, keys = published_rows(), ["dataset", "model", "head"]
    clean = study.models.merge(paper.drop_duplicates(keys)[[*keys, "clean_percent"]], on=keys)
    attacked = study.rows[study.rows["protocol"] == "normalized"]
    attacked = attacked.merge(paper[[*keys, "attack", "eps", "adversarial_percent"]], on=[*keys, "attack", "eps"])
    rows, gaps = [], []
    for dataset, model, part in _by_model(clean):
        ours, theirs = part["test_accuracy"], part["clean_percent"].iloc[0]
        figures = f"{theirs:.2f}", summarised(ours.tolist(), 0), f"{100 * ours.mean() - theirs:+.1f}", MISSING
        rows.append([dataset, model, "clean", *figures])
    for dataset, model, part in _by_model(attacked):
        for (attack, eps), cell in part.groupby(["attack_label", "eps"]):
            ours, theirs = cell["adversarial_accuracy"], cell["adversarial_percent"].iloc[0]
            gaps.append(100 * ours.mean() - theirs)
            figures = (
                f"{theirs:.2f}",
                summarised(ours.tolist(), 0),
                f"{gaps[-1]:+.1f}",
                f"{100 * cell['clamp_accuracy'].mean():.1f}",
            )
            rows.append([dataset, model, f"{attack} ε={format_eps(eps)}", *figures])  # type: ignore[arg-type]
    note = f"Published figures are from {CREDIT}."
    if gaps:
        note += f" Under attack the mean absolute difference is {pd.Series(gaps).abs().mean():.1f} points. "
        note += NORMALIZED_WARNING
    header = ["Data set", "Model", "Attack", "Published", "Ours", "Difference", "Clamp only"]
    return Table("published", "Published accuracy in % beside ours", header, rows, note, names=3)


def radius_table(study: Study) -> Table:
    rows = [
        [
            dataset,
            model,
            summarised(part["test_accuracy"].tolist(), part["test_images"].iloc[0]),
            summarised(part["median_radius"].tolist(), 0, 255, 2) + "†" * (not part["trusted"].all()),
            f"{summarised(part['curve_area'].tolist(), 0)} to ε={format_eps(part['largest_eps'].iloc[0])}",
            ", ".join(map(str, sorted(set(part["curve_images"])))),
        ]
        for dataset, model, part in _by_model(study.curves)
    ]
    header = ["Data set", "Model", "Clean accuracy, %", "Median radius × 255", "Curve area, %", "Images"]
    note = (
        "The median is over correctly classified images; the area is the mean accuracy from ε = 0 on. "
        f"† The search was unreliable, and the run is left out of comparisons. {SPREAD_NOTE}"
    )
    return Table("pixel-radii", "Breaking radii (pixel)", header, rows, note, names=2)


def rules_table(study: Study) -> Table:
    uses = {run.path: run.record.test_rules for run in study.stored if run.record.test_rules}
    rows = []
    for dataset, model, part in _by_model(study.models[study.models["run"].isin(uses)]):
        own = [uses[run] for run in part["run"]]
        accuracies = part["test_accuracy"].tolist(), [use.frozen_accuracy for use in own]
        figures = summarised([use.effective_rules for use in own], 0, 1), *(summarised(each, 0) for each in accuracies)
        rows.append([dataset, model, *figures, f"{sum(use.collapsed for use in own)} of {len(own)}"])
    header = ["Data set", "Model", "Effective rules", "Accuracy, %", "With firing frozen, %", "Collapsed to linear"]
    note = "Freezing gives every test image the mean firing, which makes the head linear."
    return Table("rule-use", "Do the fuzzy heads use their rules?", header, rows, note, names=2)


def imbalance_table(study: Study) -> Table:
    worst = study.rows[(study.rows["attack"] == "worst") & study.rows["imbalanced"].astype(bool)]
    rows = [
        [
            *(dataset, model, f"{attack} ε={format_eps(eps)}"),  # type: ignore[arg-type]
            ", ".join(in_order(cell["weakest_class"].dropna())),
            *(summarised(cell[column].tolist(), 0) for column in columns),
        ]
        for columns in [("weakest_class_accuracy", "balanced_clean_accuracy", "balanced_adversarial_accuracy")]
        for dataset, model, part in _by_model(worst)
        for (attack, eps), cell in part.groupby(["attack_label", "eps"])
    ]
    header = ["Data set", "Model", "Attack", "Weakest class", "Its accuracy", "Balanced, clean", "Balanced, attacked"]
    return Table(
        "pixel-balanced", "Imbalanced data sets, in %", header, rows, "per_class.csv has every class.", names=4
    )


def transfer_tables(study: Study) -> list[Table]:
    runs = study.runs.set_index("run")
    names = pd.Series(
        list(map(model_name, runs["model_label"], runs["head_label"], runs["recipe"], strict=True)), runs.index
    )
    rows = study.rows[study.rows["source"].isin(runs.index)]
    rows = rows.assign(
        made_on=rows["source"].map(names),
        target=list(map(model_name, rows["model_label"], rows["head_label"], rows["condition"], strict=True)),
        same_seed=rows["source"].map(runs["seed"]) == rows["seed"],
    )
    tables = []
    for number, ((dataset, attack, eps), part) in enumerate(rows.groupby(["dataset_label", "attack_label", "eps"]), 1):
        cells = part.groupby(["made_on", "same_seed", "target"])["attack_success_rate"].agg(list)
        targets = in_order(part["target"])
        body = [
            [
                f"{source}, {'same' if same else 'other'} seed",
                *(summarised(cells[source, same, to], 0) if (source, same, to) in cells else MISSING for to in targets),
            ]
            for source, same in dict.fromkeys(key[:2] for key in cells.index)
        ]
        caption = f"Success rate in % of {attack} on {dataset} at ε={format_eps(eps)}"  # type: ignore[arg-type]
        note = "Rows are where examples were made, columns where they were used; n counts pairs of runs."
        tables.append(Table(f"pixel-transfer-{slug(str(dataset))}-{number}", caption, ["Source", *targets], body, note))
    return tables
