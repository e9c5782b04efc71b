"""Tables with a row for each model and a column for each data set and ε: the paper's Tables 3 to 7, and their kin."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from adv_anfis.report.labels import in_order, model_name, title
from adv_anfis.report.published import published_rows
from adv_anfis.report.study import Study
from adv_anfis.report.table import MISSING, Table
from adv_anfis.results.outcomes import NORMALIZED_WARNING, format_eps
from adv_anfis.results.statistics import wilson_interval
from adv_anfis.results.store import slug
from adv_anfis.support.hashing import digest

MODEL = ["condition", "head_label", "model_label"]
FAMILIES = {"mnists": ("mnist", "fashion_mnist"), "cifars": ("cifar10", "cifar100")}
PAPER_NUMBERS = {("pgd", "mnists"): 4, ("pgd", "cifars"): 5, ("square", "mnists"): 6, ("square", "cifars"): 7}
# Column, title, scale and decimals
QUANTITIES = {
    "accuracy": ("adversarial_accuracy", "Accuracy in % under", 100, 1),
    "ratio": ("robustness_ratio", "Robustness ratio under", 1, 3),
    "success": ("attack_success_rate", "Success rate in % of", 100, 1),
    "gain": ("gain_over_pgd", "Points of accuracy that PGD leaves and that are lost to", 100, 1),
}
SPREAD_NOTE = (
    f"Mean ± standard deviation over n seeds; {MISSING} was not run. A single run shows the 95% interval of its "
    "test sample, which leaves out the variance between seeds."
)


def summarised(values: Sequence[float], count: float, scale: float = 100, decimals: int = 1) -> str:
    """`count` is the number of images behind a single run's share; 0 for a figure that is not a share."""
    known = np.array([value for value in values if not np.isnan(value)])

    def shown(value: float) -> str:
        return f"{scale * value:.{decimals}f}"

    if len(known) > 1:
        return f"{shown(known.mean())} ± {shown(known.std(ddof=1))} (n={len(known)})"
    if not len(known):
        return "undefined"
    if not count or known[0] > 1:
        return f"{shown(known[0])} (n=1)"
    low, high = wilson_interval(known[0], count)
    return f"{shown(known[0])} ({shown(low)}–{shown(high)}, n=1)"


def models_in(rows: pd.DataFrame) -> list[tuple[str, str, str]]:
    """(condition, head, backbone), in the paper's order."""
    ranks = [{label: rank for rank, label in enumerate(in_order(rows[key]))} for key in MODEL]
    present = set(zip(*(rows[key] for key in MODEL), strict=True))
    return sorted(present, key=lambda model: [rank[label] for rank, label in zip(ranks, model, strict=True)])


def of_model(rows: pd.DataFrame, model: tuple[str, str, str]) -> pd.DataFrame:
    return rows[(rows[MODEL] == list(model)).all(axis=1)]


def grid(
    rows: pd.DataFrame, expected: pd.DataFrame, column: str, counts: pd.Series[float], scale: float, decimals: int
) -> tuple[list[str], list[list[str]]]:
    """Header and body. Models and columns of `expected` that `rows` lacks show as missing."""
    keys = ["dataset_label", *(["eps"] if "eps" in rows else [])]
    doubts = rows["verdict"].str.startswith("unreliable") if "verdict" in rows else False
    values: dict[tuple[object, ...], list[tuple[float, float, bool]]] = {}
    for *key, value, count, doubt in rows[[*MODEL, *keys, column]].assign(n=counts, d=doubts).itertuples(index=False):
        values.setdefault(tuple(key), []).append((value, count, doubt))
    if len(expected):
        # The paper's rows appear under each condition that has data.
        fillers = [expected.assign(condition=condition) for condition in set(rows["condition"]) or {""}]
        rows = pd.concat([part[[*MODEL, *keys]] for part in (rows, *fillers) if len(part)])
    order = in_order(rows["dataset_label"])
    columns = sorted(set(rows[keys].itertuples(index=False, name=None)), key=lambda key: (order.index(key[0]), key[1:]))

    def cell(key: tuple[object, ...]) -> str:
        if key not in values:
            return MISSING
        figures, sizes, doubted = zip(*values[key], strict=True)
        return summarised(figures, sizes[0], scale, decimals) + "†" * any(doubted)

    header = ["Model", *(f"{key[0]} ε={format_eps(key[1])}" if key[1:] else key[0] for key in columns)]
    body = [[model_name(*model[::-1]), *(cell((*model, *key)) for key in columns)] for model in models_in(rows)]
    return header, body


def clean_table(study: Study) -> Table:
    runs = study.models
    header, body = grid(runs, published_rows(), "test_accuracy", runs["test_images"], 100, 1)
    return Table("table3-clean", "Table 3. Clean accuracy in % on the whole test set", header, body, SPREAD_NOTE)


def _attack_table(rows: pd.DataFrame, protocol: str, attack: str, label: str, family: str, quantity: str) -> Table:
    column, heading, scale, decimals = QUANTITIES[quantity]
    number = PAPER_NUMBERS.get((attack, family)) if quantity in ("accuracy", "ratio") else None
    paper = published_rows()
    expected = paper[paper["dataset"].isin(FAMILIES[family] if number else [])]
    counts = rows["images"] * (rows["clean_accuracy"] if quantity in ("ratio", "success") else 1)
    header, body = grid(rows, expected, column, counts, scale, decimals)
    notes = [SPREAD_NOTE]
    if any("†" in cell for row in body for cell in row):
        notes.append("† A validity check failed; results.csv says which.")
    if protocol == "normalized":
        notes.insert(0, NORMALIZED_WARNING)
        once = rows.drop_duplicates(["run", "condition"]).drop(columns="eps")
        clamp_header, clamp_body = grid(once, expected, "clamp_accuracy", once["images"], 100, 1)
        header += [f"{dataset} clamp only, %" for dataset in clamp_header[1:]]
        body = [row + clamp_row[1:] for row, clamp_row in zip(body, clamp_body, strict=True)]
    variant = "" if label == title(attack) else f"-{slug(label)}-{digest(label)[:4]}"
    name = f"table{number}" if number else f"{slug(attack)}-{slug(family)}"
    caption = f"{f'Table {number}. ' * bool(number)}{heading} {label} ({protocol})"
    return Table(f"{protocol}-{name}-{quantity}{variant}", caption, header, body, " ".join(notes))


def attack_tables(study: Study, protocol: str) -> list[Table]:
    rows = study.rows[(study.rows["protocol"] == protocol) & study.rows["source"].isna()]
    family_of = {dataset: family for family, datasets in FAMILIES.items() for dataset in datasets}
    families = rows["dataset"].map(lambda dataset: family_of.get(dataset, dataset))
    tables = []
    for attack in dict.fromkeys(["pgd", "square", *sorted(set(rows["attack"]))]):
        quantities = ["success"] if attack == "rule_flip" else ["accuracy", "ratio"]
        quantities += ["gain"] * (attack in ("softened", "steering"))
        for family in dict.fromkeys([*FAMILIES, *sorted(set(families))]):
            part = rows[(rows["attack"] == attack) & (families == family)]
            for label in in_order(part["attack_label"]) or [title(attack)] * ((attack, family) in PAPER_NUMBERS):
                chosen = part[part["attack_label"] == label]
                tables += [_attack_table(chosen, protocol, attack, label, family, quantity) for quantity in quantities]
    return tables
