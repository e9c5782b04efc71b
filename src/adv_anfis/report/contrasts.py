"""The comparisons as tables, and as rows of CSV files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from adv_anfis.report import labels
from adv_anfis.report.table import MISSING, Entry, Row, Table, counted, shown
from adv_anfis.results.comparisons import Comparison, Contrast
from adv_anfis.results.metrics import COMPARED, METRICS
from adv_anfis.results.statistics import Estimate
from adv_anfis.results.study import Group, Threat
from adv_anfis.support.variants import qualified

MAIN_MEASURES = ("log_radius", "adversarial_accuracy", "test_accuracy")
PARTIAL = "Not all runs have had the closing search, so it is left out, and the worst cases may be too high."


@dataclass(frozen=True)
class Labelled:
    """A comparison of two values of `key`."""

    comparison: Comparison
    key: str

    @property
    def groups(self) -> Sequence[Group]:
        return self.comparison.pairs[0].groups

    @property
    def sides(self) -> list[str]:
        """The value that is judged, and the baseline."""
        return [labels.value_name(group, self.key) for group in reversed(self.groups)]

    @property
    def context(self) -> str:
        norm, model = self.comparison.threat[1], labels.model_name(self.groups[1], self.key)
        return qualified(model, norm * (norm != "Linf"), labels.details(self.groups[1], "dataset"))

    @property
    def name(self) -> Entry:
        return Entry(f"{self.context}: {' vs. '.join(self.sides)}").marked(PARTIAL, self.comparison.is_partial)


def scaled(measure: str, difference: float) -> float:
    return 100 * (math.expm1(min(difference, 20)) if METRICS[measure].is_logarithm else difference)


def unit(measure: str) -> str:
    return "%" if METRICS[measure].is_logarithm else " points"


def measure_name(measure: str, threat: Threat, with_unit: bool = False) -> str:
    is_worst = measure == "adversarial_accuracy" and threat[0] == "pixel"
    name = "worst-case accuracy" if is_worst else METRICS[measure].title
    return f"{name.capitalize()}, {unit(measure).strip()}" if with_unit else name


def difference(contrast: Contrast, with_unit: bool = False) -> Entry:
    estimate, measure = contrast.estimate, contrast.measure
    mean, low, high = (scaled(measure, value) for value in (estimate.mean, *estimate.interval))
    text = shown(mean, 1, "+") + unit(measure) * with_unit
    if not contrast.is_tested:
        return Entry(text, {"": mean})
    interval = (" to " if with_unit else ",\u00a0").join(shown(end, 1, "+") for end in (low, high))
    return Entry(f"{text} ({interval})", {"": mean, " low": low, " high": high})


def _note(every: Sequence[Labelled]) -> str:
    protocol, norm = every[0].comparison.threat
    is_tested = any(contrast.is_tested for each in every for contrast in each.comparison.contrasts.values())
    threat = f"Under {labels.title(norm)} attack." if protocol == "pixel" else labels.NOT_ROBUSTNESS
    note = f"{threat} The first model minus the second, paired by seed and averaged over ε."
    return note + " Brackets hold 95% intervals over seeds." * is_tested


def dataset_table(every: Sequence[Labelled]) -> Table:
    threat, rows = every[0].comparison.threat, list[Row]()
    for each in every:
        for pair in each.comparison.pairs:
            row: Row = {"Comparison": each.name, "Data set": labels.dataset_name(pair.group)}
            row["Seeds"] = Entry.number(len(pair.seeds), 0)
            for measure in MAIN_MEASURES:
                row[column := measure_name(measure, threat, True)] = MISSING
                if found := Contrast.of([pair], measure):
                    fewer = f"From {counted(len(found.seeds), 'seed')}; the search was unreliable on the others."
                    row[column] = difference(found).marked(fewer, found.seeds != pair.seeds)
            baseline, own = (pair.runs(side)[0].record.parameters for side in (0, 1))
            rows.append(row | {"Parameters": Entry(f"{own:,} vs. {baseline:,}", {"": own, ", baseline": baseline})})
    return Table.of(labels.file_name(threat, "by-dataset"), "Differences on each data set", rows, _note(every), 2)


def contrast_table(every: Sequence[Labelled]) -> Table:
    threat, rows = every[0].comparison.threat, list[Row]()
    usual = labels.datasets_of(every[0].comparison.contrasts["test_accuracy"])
    for each in every:
        for measure, found in each.comparison.contrasts.items():
            row: Row = {"Comparison": each.name, "Measure": measure_name(measure, threat, True)}
            row |= {"Verdict": found.verdict, "Seeds": Entry.number(len(found.seeds), 0)}
            covered = labels.datasets_of(found)
            row["Difference"] = difference(found).marked(f"On {labels.listed(covered)}.", covered != usual)
            rows.append(row | {"p": Entry("<0.001", {"": found.p}) if found.p < 0.001 else Entry.number(found.p, 3)})
    note = f"{_note(every)} On {labels.listed(usual)}. Verdicts and p carry Holm's correction over the backbones."
    return Table.of(labels.file_name(threat, "contrasts"), "Tests of the difference in every measure", rows, note, 3)


def _row(each: Labelled, measure: str, estimate: Estimate, **where: object) -> dict[str, object]:
    group, (protocol, norm), (low, high) = each.groups[1], each.comparison.threat, estimate.interval
    row: dict[str, object] = {"protocol": protocol, "norm": norm, "partial": each.comparison.is_partial}
    row |= {"compared": each.key, "value": each.sides[0], "baseline": each.sides[1], "measure": measure}
    row |= {f"{axis}_label": labels.part_name(group, axis) for axis in ("head", "model")}
    row |= {"condition": labels.details(group, "train"), **where}
    return row | {"seeds": estimate.seeds, "mean": estimate.mean, "low": low, "high": high}


def contrast_rows(every: Sequence[Labelled]) -> pd.DataFrame:
    return pd.DataFrame(
        _row(each, measure, contrast.estimate, datasets=", ".join(labels.datasets_of(contrast)))
        | {"p": contrast.p, "verdict": contrast.verdict, "detectable": contrast.estimate.detectable(contrast.tests)}
        for each in every
        for measure, contrast in each.comparison.contrasts.items()
    )


def cell_rows(every: Sequence[Labelled]) -> pd.DataFrame:
    """With no correction and no verdict."""
    return pd.DataFrame(
        _row(each, measure, estimate, dataset_label=labels.dataset_name(pair.group), kind="exploratory")
        | ({"attack_label": labels.attack_names(a for a, _ in cells)[cell[0]], "eps": cell[1]} if cell else {})
        for each in every
        for pair in each.comparison.pairs
        for measure in COMPARED
        for cells in [list(filter(None, pair.cells(measure)))]
        for cell, estimate in pair.by_cell(measure)
    )
