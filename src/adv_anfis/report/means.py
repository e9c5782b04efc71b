"""The paper's Figures 1 to 4: each model's mean robustness ratio over data sets and ε."""

from dataclasses import dataclass

import pandas as pd

from adv_anfis.report.grids import models_in, summarised
from adv_anfis.report.labels import in_order, model_name, title
from adv_anfis.report.table import MISSING, Table
from adv_anfis.results.outcomes import NORMALIZED_WARNING, format_eps
from adv_anfis.support.variants import joined

# Number, attack, and whether CIFAR-100 counts
FIGURES = ((1, "pgd", True), (2, "square", True), (3, "pgd", False), (4, "square", False))
CELL = ["dataset_label", "eps"]


@dataclass(frozen=True)
class Bar:
    model: str
    head: str
    mean: float
    # The same mean for each seed that has every cell
    seeds: list[float]
    clamp_accuracy: float


@dataclass(frozen=True)
class Comparison:
    """Models that were trained and attacked alike."""

    name: str
    coverage: str
    bars: list[Bar]


def compare(rows: pd.DataFrame, name: str = "") -> Comparison:
    """Over the cells that every model has."""
    rows = rows.dropna(subset="robustness_ratio")
    models = models_in(rows)
    sharing = rows.drop_duplicates([*CELL, "model_label", "head_label"]).groupby(CELL).size()
    common = sharing.index[sharing == len(models)]
    rows = rows[pd.MultiIndex.from_frame(rows[CELL]).isin(common)]
    bars = []
    for _, head, model in models if len(common) else []:
        own = rows[(rows["model_label"] == model) & (rows["head_label"] == head)]
        by_seed = own.pivot(index=CELL, columns="seed", values="robustness_ratio")
        clamp = (
            own.groupby("dataset_label")["clamp_accuracy"].mean().mean() if "clamp_accuracy" in own else float("nan")
        )
        bars.append(Bar(model, head, by_seed.mean(axis=1).mean(), by_seed.dropna(axis=1).mean().tolist(), clamp))
    covered = (
        f"{dataset} at ε = {', '.join(format_eps(eps) for other, eps in common if other == dataset)}"
        for dataset in in_order(rows["dataset_label"])
    )
    return Comparison(name, "; ".join(covered) or "no cell that all models have", bars)


def comparisons(rows: pd.DataFrame, attack: str, with_cifar100: bool) -> list[Comparison]:
    chosen = rows[rows["attack"] == attack]
    if not with_cifar100:
        is_cifar100 = chosen["dataset"] == "cifar100"
        # With nothing to leave out, the figure would repeat an earlier one.
        chosen = chosen[~is_cifar100 & bool(is_cifar100.any())]
    return [
        compare(part, joined(str(condition), "" if label == title(attack) else str(label)))
        for (condition, label), part in chosen.groupby(["condition", "attack_label"])
    ]


def heading(number: int, attack: str, with_cifar100: bool, protocol: str) -> str:
    without = "" if with_cifar100 else ", without CIFAR-100"
    return f"Figure {number}. Mean robustness ratio under {title(attack)}{without} ({protocol})"


def means_table(name: str, caption: str, panels: list[Comparison], protocol: str) -> Table:
    clamped = protocol == "normalized"
    rows = [
        [
            model_name(bar.model, bar.head, panel.name),
            panel.coverage,
            f"{bar.mean:.4f}",
            summarised(bar.seeds, 0, 1, 4) if bar.seeds else MISSING,
            *[f"{100 * bar.clamp_accuracy:.1f}"] * clamped,
        ]
        for panel in panels
        for bar in panel.bars
    ]
    header = ["Model", "Cells", "Mean ratio", "Seeds with every cell", *["Clamp only, %"] * clamped]
    note = "The mean covers only the cells that all compared models have."
    return Table(name, caption, header, rows, f"{NORMALIZED_WARNING} {note}" if clamped else note, names=2)
