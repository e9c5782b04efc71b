"""The paper's tables, figures and claims beside ours. Its figures are never mixed with measured ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from adv_anfis.report import labels
from adv_anfis.report.contrasts import Labelled, difference
from adv_anfis.report.labels import NOT_ROBUSTNESS, file_name, title
from adv_anfis.report.measurements import attacked, clean_accuracy, named
from adv_anfis.report.table import MISSING, Entry, Row, Table
from adv_anfis.results.study import Group, Study, Threat
from adv_anfis.support.variants import qualified

CREDIT = "“A Comparative Study of Adversarial Robustness in CNN and CNN-ANFIS Architectures”"
MNISTS, CIFARS = ("mnist", "fashion_mnist"), ("cifar10", "cifar100")
DATASETS = (*MNISTS, *CIFARS)
TABLES = {4: ("pgd", MNISTS), 5: ("pgd", CIFARS), 6: ("square", MNISTS), 7: ("square", CIFARS)}
# The kind of attack, and whether CIFAR-100 counts
FIGURES = {1: ("pgd", True), 2: ("square", True), 3: ("pgd", False), 4: ("square", False)}
# By backbone: the claim, and the verdict that would bear it out
CLAIMS = {
    "resnet18": ("ResNet18 gains from ANFIS", "better"),
    "vgg": ("VGG loses from ANFIS", "worse"),
    "convnet": ("ConvNet is unchanged", "equivalent"),
}
NORMALIZED: Threat = ("normalized", "Linf")


@cache
def _published() -> dict[tuple[object, ...], float]:
    rows, found = pd.read_csv(Path(__file__).with_name("paper_tables.csv"), comment="#", dtype={"eps": str}), {}
    for *model, kind, eps, clean, adversarial in rows.itertuples(index=False):
        found[*model, "", 0] = clean
        found[*model, kind, float(Fraction(eps))] = adversarial
    return found


def _cell(group: Group) -> tuple[str, ...]:
    return group.setup["dataset"], group.setup["model"], group.setup["head"]


def _is_defended(group: Group) -> bool:
    return bool(group.setup["train.adversary.eps"])


def published(group: Group, kind: str = "", eps: float = 0) -> float:
    """Accuracy in %; NaN where the paper has none, as for any defended model."""
    return np.nan if _is_defended(group) else _published().get((*_cell(group), kind, eps), np.nan)


@dataclass(frozen=True)
class PaperTable(Table):
    # The mean absolute difference from the paper, in points
    distance: float = np.nan

    @classmethod
    def of(cls, name: str, title: str, rows: Sequence[Row], note: str = "", names: int = 1) -> Self:
        """Credits the paper wherever it has a column."""
        table = super().of(name, title, rows, note, names)
        is_quoted = any(column.startswith("Paper") for column in table.header)
        return replace(table, note=f"{note} The paper's figures are from {CREDIT}.".lstrip()) if is_quoted else table

    def measured(self, gaps: Iterable[tuple[Group, float]], number: int) -> Self:
        """With its distance, which the note gives too. Of several variants of one model, the most usual counts."""
        known = [(group, abs(gap)) for group, gap in gaps if not np.isnan(gap)]
        if not known:
            return self
        changes = {group: len(group.apart.items) for group, _ in known}
        fewest = {group: min(changes[other] for other in changes if _cell(other) == _cell(group)) for group in changes}
        counted = [gap for group, gap in known if changes[group] == fewest[group]]
        sentence = f" Ours are {fmean(counted):.1f} points from that paper's Table {number} on average"
        sentence += ", leaving out the variants of a model" * (len(counted) < len(known)) + "."
        return replace(self, note=self.note + sentence, distance=fmean(counted))


def clean_table(study: Study) -> PaperTable:
    rows, gaps = [], []
    for group in study.groups:
        ours, theirs = clean_accuracy(group), published(group)
        row: Row = {"Data set": labels.dataset_name(group), "Model": labels.model_name(group)}
        rows.append(row | {"Ours": ours, "Paper": Entry.number(theirs, 2)})
        gaps.append((group, ours.numbers[""] - theirs))
    return PaperTable.of("table3-clean", "Clean accuracy in % on the whole test set", rows, names=2).measured(gaps, 3)


def attack_tables(study: Study, threat: Threat, number: int) -> list[PaperTable]:
    """Of accuracy and of the ratio. The paper's figures stand only beside those of its own protocol."""
    (kind, datasets), is_papers = TABLES[number], threat == NORMALIZED
    held = {pool: [a for a, _ in pool.basis.cells if a.settings["kind"] == kind] for pool in study.pools(threat)}
    if not (pools := [pool for pool in held if held[pool] and pool.group.setup["dataset"] in datasets]):
        return []
    names = labels.attack_names(attack for pool in pools for attack in held[pool])
    usual, unit, tables = labels.leading(pools).basis, labels.Unit.of(pools), []
    for name, metric in (("accuracy", "adversarial_accuracy"), ("ratio", "robustness_ratio")):
        rows, gaps, is_ratio = [], [], name == "ratio"
        for pool, attack in (each for each in product(pools, names) if each[1] in held[each[0]]):
            model = qualified(labels.model_name(pool.group), names[attack] * (len(names) > 1))
            row: Row = {"Data set": labels.dataset_name(pool.group), "Model": named(model, pool, usual)}
            for eps in labels.every_eps(pools):
                row[unit(eps)] = ours = attacked(pool, attack, eps, metric)
                theirs = published(pool.group, kind, eps) / (published(pool.group) if is_ratio else 1)
                if is_papers and isinstance(ours, Entry):
                    row[f"Paper, {unit(eps)}"] = Entry.number(theirs, 3 if is_ratio else 2)
                    gaps.append((pool.group, ours.numbers[""] - theirs))
            clamped = Entry.over_seeds(each.record.clamp_accuracy for each in pool.assessments())
            rows.append(row | {"Clamp only, %": clamped if is_papers else MISSING})
        note = f"On {labels.sample_name(usual)}, within an {title(threat[1])} distance of ε."
        if is_papers:
            note = f"{NOT_ROBUSTNESS} On {labels.sample_name(usual)}. Clamp only is the accuracy with no attack."
        heading = f"{'Robustness ratio' if is_ratio else 'Accuracy in %'} under {title(kind)} on "
        heading += labels.listed(map(title, labels.by_dataset(pools)))
        table = PaperTable.of(file_name(threat, f"table{number}", name), heading, rows, note, 2)
        tables.append(table if is_ratio else table.measured(gaps, number))
    return tables


@dataclass(frozen=True)
class Bars:
    """FC and another head: the mean ratio over the cells and seeds of their contrast, so that both agree."""

    labelled: Labelled
    datasets: list[str]
    # (head, seed)
    ours: NDArray[np.float64]
    theirs: NDArray[np.float64]

    @classmethod
    def of(cls, each: Labelled, number: int) -> Bars | None:
        (kind, with_cifar100), datasets, ours, theirs = FIGURES[number], [], [], []
        contrast = each.comparison.contrasts.get("robustness_ratio")
        for pair in contrast.pairs if contrast else []:
            cells = [cell for cell in pair.basis.cells if cell[0].settings["kind"] == kind]
            if contrast and cells and (with_cifar100 or pair.group.setup["dataset"] != "cifar100"):
                ratios = [[pair.values(contrast.measure, cell, side) for side in (0, 1)] for cell in cells]
                datasets.append(labels.dataset_name(pair.group))
                ours.append(np.mean(ratios, axis=0)[:, np.isin(pair.seeds, contrast.seeds)])
                theirs.append([np.mean([published(g, kind, e) for _, e in cells]) / published(g) for g in pair.groups])
        shown = 1 if each.comparison.threat == NORMALIZED else np.nan
        return cls(each, datasets, np.mean(ours, axis=0), shown * np.mean(theirs, axis=0)) if ours else None


def figure_title(number: int) -> str:
    return f"Mean robustness ratio under {title(FIGURES[number][0])}" + ", without CIFAR-100" * (not FIGURES[number][1])


def figure_table(threat: Threat, number: int, every: Sequence[Bars]) -> Table:
    rows = []
    for bars in every:
        for group, ours, theirs in zip(bars.labelled.groups, bars.ours, bars.theirs, strict=True):
            row: Row = {"Model": labels.full_name(group), "Data sets": ", ".join(bars.datasets)}
            rows.append(row | {"Ours": Entry.over_seeds(ours, 1, 4), "Paper": Entry.number(theirs, 4)})
    note = f"{NOT_ROBUSTNESS} " * (threat == NORMALIZED) + "Each pair of rows covers the same data sets, ε and seeds."
    return Table.of(file_name(threat, f"figure{number}"), figure_title(number), rows, note, 2)


def claims_table(every: Sequence[Labelled]) -> Table:
    rows: list[Row] = []
    for backbone, (claim, expected) in CLAIMS.items():
        own = [e for e in every if _cell(e.groups[1])[1:] == (backbone, "anfis") and not _is_defended(e.groups[1])]
        for each in own:
            if contrast := each.comparison.contrasts.get("robustness_ratio"):
                statuses = dict.fromkeys(("better", "worse", "equivalent"), "contradicted") | {expected: "supported"}
                row: Row = {"Claim": claim, "Model": labels.full_name(each.groups[1])}
                row |= {"Status": statuses.get(contrast.verdict, contrast.verdict)}
                for number in (1, 2):
                    gain = np.diff(bars.ours.mean(1))[0] if (bars := Bars.of(each, number)) else np.nan
                    row[title(FIGURES[number][0])] = Entry.number(gain, 3, "+")
                both = difference(contrast).marked(f"On {labels.listed(labels.datasets_of(contrast))}.")
                rows.append(row | {"Both, in points": both, "Seeds": Entry.number(len(contrast.seeds), 0)})
        rows += [{"Claim": claim, "Model": f"{title(backbone)}-ANFIS", "Status": "not run"}] * (not own)
    note = (
        f"{NOT_ROBUSTNESS} ANFIS minus FC in mean robustness ratio, as Figures 1 and 2 of {CREDIT} measure it. "
        "The status rests on the mean of both attacks and its 95% interval over seeds; a point is 0.01."
    )
    return Table.of("claims", "The paper's three claims", rows, note, 3)
