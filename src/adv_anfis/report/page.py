"""The report's page."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import pandas as pd

from adv_anfis.report.contents import Contents
from adv_anfis.report.contrasts import MEASURES
from adv_anfis.report.grids import models_in, of_model
from adv_anfis.report.html import picture_uri, render
from adv_anfis.report.labels import in_order, model_name
from adv_anfis.report.listings import difference_text, verdict_text
from adv_anfis.report.study import Study
from adv_anfis.results.outcomes import NORMALIZED_WARNING
from adv_anfis.results.plans import read_plans
from adv_anfis.results.statistics import FEWEST_SEEDS
from adv_anfis.results.store import explanation_path
from adv_anfis.support.variants import qualified

OPENINGS = {
    "better": "{head} is more robust than FC.",
    "worse": "{head} is less robust than FC.",
    "equivalent": "{head} is as robust as FC.",
    "undecided": "These runs cannot tell whether {head} is more or less robust than FC.",
    "too few seeds": f"Judging {{head}} against FC takes at least {FEWEST_SEEDS} seeds.",
}
MOST_TRIPLES = 12


@dataclass(frozen=True)
class Answer:
    verdict: str
    opening: str
    evidence: str


def _disagreement(lead: Any, cells: pd.DataFrame) -> str:
    """A gain on one data set and a loss on another can average to "as robust as"."""
    measure, own = MEASURES[lead.measure], cells[(cells["measure"] == lead.measure) & (cells["seeds"] >= FEWEST_SEEDS)]
    means = own.groupby("dataset_label")["mean"].mean()
    if not (means.min() < -measure.margin and means.max() > measure.margin):
        return ""
    listed = ", ".join(f"{name} {measure.shown(means[name])}{measure.unit}" for name in in_order(means.index))
    return f" That is on average: the data sets disagree in {measure.title} ({listed})."


def _answer(contrasts: pd.DataFrame, cells: pd.DataFrame, head: str) -> Answer:
    found: dict[Any, Any] = {contrast.measure: contrast for contrast in contrasts.itertuples()}
    lead = next((found[key] for key in ("log_radius", "adversarial_accuracy") if key in found), None)
    sentences = [
        f"{MEASURES[key].title.capitalize()} {difference_text(found[key])}, {verdict_text(found[key])}."
        for key in ("log_radius", "test_accuracy", "curve_area", "adversarial_accuracy")
        if key in found
    ]
    if lead is None:
        return Answer("undecided", OPENINGS["undecided"].format(head=head), " ".join(sentences))
    basis = f"From {lead.seeds} seed{'s' * (lead.seeds > 1)} on {lead.datasets}."
    if lead.measure != "log_radius":
        basis += " There are no breaking radii to go by, and accuracies near 0 cannot tell heads apart."
    opening = OPENINGS[lead.verdict].format(head=head) + _disagreement(lead, cells)
    return Answer(lead.verdict, opening, " ".join([*sentences, basis]))


def answers(study: Study, contents: Contents) -> dict[str, list[Answer]]:
    """By backbone."""
    found: dict[str, list[Answer]] = {model: [] for model in in_order(study.runs["model_label"])}
    pixel = contents.contrasts.query("protocol == 'pixel'")
    for condition, head, model in models_in(pixel):
        cells = contents.data["contrasts_by_cell"].query("protocol == 'pixel'")
        own, own_cells = (of_model(table, (condition, head, model)) for table in (pixel, cells))
        found[model].append(_answer(own, own_cells, qualified(head, condition)))
    return found


def _triples(study: Study) -> list[dict[str, Any]]:
    """From each model's first seed, taking turns so that every data set gets some."""
    runs = {run.path: run for run in study.stored}
    firsts = study.runs.sort_values("seed", kind="stable").drop_duplicates(
        ["dataset_label", "model_label", "head_label"]
    )
    firsts = firsts.assign(turn=firsts.groupby("dataset_label").cumcount())
    ranked = []
    for row in firsts.to_dict("records"):
        run = runs[row["run"]]
        examples: Any = next((unit.outcome.examples for unit in run.attacks if unit.outcome.examples), {})
        ranked += [((number, row["turn"]), row, examples, number) for number in range(len(examples.get("eps", [])))]
    triples = []
    for _, row, examples, number in sorted(ranked, key=lambda entry: entry[0])[:MOST_TRIPLES]:
        clean, change = examples["clean"][number], examples["change"][number].astype(float)
        classes = runs[row["run"]].record.data.classes
        triples.append(
            {
                "model": f"{model_name(row['model_label'], row['head_label'])}, {row['dataset_label']}",
                "eps": examples["eps"][number],
                "label": classes[examples["labels"][number]],
                "prediction": classes[examples["predictions"][number]],
                "clean": picture_uri(clean),
                "change": picture_uri(127.5 + change),
                "adversarial": picture_uri(clean + change / 127 * 255 * examples["largest_change"][number]),
            }
        )
    return triples


def _inventory(study: Study) -> list[dict[str, Any]]:
    entries = []
    for run, row in zip(study.stored, study.runs.to_dict("records"), strict=True):
        page = explanation_path(study.results_dir, run.path)
        keys = [unit.record.key for unit in (*run.attacks, *run.curves)]
        entries.append(
            {
                "path": run.path,
                "record": run.record,
                "variant": row["variant"],
                "attacks": ", ".join(sorted({f"{key.name} ({key.protocol}, {key.images})" for key in keys})),
                "training_seconds": sum(epoch.seconds for epoch in run.record.history),
                "attack_seconds": sum(unit.record.seconds for unit in (*run.attacks, *run.curves)),
                "link": f"../explain/{quote(page.name)}" if page.exists() else None,
            }
        )
    return entries


def render_report(study: Study, contents: Contents) -> str:
    planned = [(cell, cell.state(study.results_dir)) for cell in read_plans(study.results_dir)[0]]
    records = [run.record for run in study.stored]
    return render(
        "report.html",
        answers=answers(study, contents),
        sections=contents.sections,
        data_files=list(contents.data),
        normalized_warning=NORMALIZED_WARNING,
        triples=_triples(study),
        inventory=_inventory(study),
        unfinished=[(cell.label, state) for cell, state in planned if state != "done"],
        problems=study.problems,
        warnings=[f"{run.path}: {warning}" for run in study.stored for warning in run.record.warnings],
        data_notes=sorted({f"{each.run.dataset.name}: {note}" for each in records for note in each.data.notes}),
        recipes=sorted({(each.run.train.name, each.run.train.epochs) for each in records if each.run.train}),
        machines=sorted({(each.environment.device, tuple(each.environment.versions.items())) for each in records}),
    )
