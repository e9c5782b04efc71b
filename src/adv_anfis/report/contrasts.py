"""Each head against FC, paired by seed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from adv_anfis.report.labels import BASELINE, in_order
from adv_anfis.report.study import Study
from adv_anfis.results.curves import area, log_radius_difference
from adv_anfis.results.statistics import FEWEST_SEEDS, Estimate, verdicts


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str
    # Differences within this margin count as none.
    margin: float

    def scaled(self, difference: float) -> float:
        return 100 * (math.expm1(difference) if self.unit == "%" else difference)

    def shown(self, difference: float, sign: str = "+") -> str:
        return f"{self.scaled(difference):{sign}.1f}" if self.unit == "%" else f"{self.scaled(difference):{sign}.2f}"


MEASURES = {
    "log_radius": Measure("breaking radius", "%", math.log(1.05)),
    "test_accuracy": Measure("clean accuracy", " points", 0.01),
    "curve_area": Measure("curve area", " points", 0.01),
    "adversarial_accuracy": Measure("adversarial accuracy", " points", 0.01),
    "robustness_ratio": Measure("robustness ratio", " points", 0.01),
}
FAMILY = ["protocol", "condition", "measure", "head_label"]
CELL = ["dataset_label", "attack_label", "eps"]
PAIR = ["protocol", "condition", "model_label", *CELL, "seed"]
DIFFERENCE_COLUMNS = [*FAMILY, "model_label", *CELL, "seed", "difference", "images"]
CONTRAST_COLUMNS = [*FAMILY, "model_label", "datasets", "seeds", "mean", "low", "high", "p", "verdict", "detectable"]


def _paired(table: pd.DataFrame) -> pd.DataFrame:
    is_baseline = table["head_label"] == BASELINE
    return table[~is_baseline].merge(table[is_baseline], on=PAIR, suffixes=("", "_fc"))


def _on_shared_images(pair: Any) -> dict[str, float]:
    shared = ~np.isnan(pair.radii) & ~np.isnan(pair.radii_fc)
    radii, baseline = pair.radii[shared], pair.radii_fc[shared]
    areas = area(radii, pair.largest_eps) - area(baseline, pair.largest_eps)
    return {"log_radius": log_radius_difference(radii, baseline), "curve_area": areas}


def paired_differences(study: Study) -> pd.DataFrame:
    """One row for each measure, cell and seed that a head shares with FC."""
    rows = study.rows[(study.rows["attack"] == "worst") | (study.rows["protocol"] == "normalized")]
    whole: dict[str, Any] = {"attack_label": "", "eps": -1.0}
    attacked, clean = _paired(rows), _paired(rows.assign(**whole).drop_duplicates([*PAIR, "run"]))
    parts = [
        pairs.assign(measure=measure, difference=pairs[measure] - pairs[f"{measure}_fc"], images=pairs[images])
        for pairs, measure, images in (
            (clean, "test_accuracy", "test_images"),
            (attacked, "adversarial_accuracy", "images"),
            (attacked, "robustness_ratio", "images"),
        )
    ]
    curves = _paired(study.curves[study.curves["trusted"].astype(bool)].assign(protocol="pixel", **whole))
    found = [_on_shared_images(pair) for pair in curves.itertuples()]
    for measure in ("log_radius", "curve_area"):
        parts.append(curves.assign(measure=measure, difference=[each[measure] for each in found], images=math.inf))
    filled = [part[DIFFERENCE_COLUMNS] for part in parts if len(part)]
    return pd.concat(filled).dropna(subset="difference") if filled else pd.DataFrame(columns=DIFFERENCE_COLUMNS)


def _averaged(differences: pd.DataFrame) -> tuple[Estimate, str]:
    """Over the seeds that the most cells share; a cell with too few for a verdict does not cost the others theirs."""
    by_cell = differences.pivot(index=CELL, columns="seed", values="difference")
    present = by_cell.notna().to_numpy()
    shared = (first & second for first in np.unique(present, axis=0) for second in np.unique(present, axis=0))
    seeds = max(
        filter(np.any, shared),
        key=lambda chosen: (chosen.sum() >= FEWEST_SEEDS, (present >= chosen).all(1).sum(), chosen.sum()),
    )
    covered = by_cell.iloc[np.flatnonzero((present >= seeds).all(1)), np.flatnonzero(seeds)]
    datasets = in_order(covered.index.get_level_values("dataset_label"))
    # Data sets count equally, however many ε each has.
    per_seed = covered.groupby(level="dataset_label").mean().mean()
    return Estimate.of(per_seed, 1 / (len(covered) * differences["images"].max())), ", ".join(datasets)


def _interval(estimate: Estimate) -> tuple[int, float, float, float]:
    return estimate.seeds, estimate.mean, estimate.mean - estimate.half_width, estimate.mean + estimate.half_width


def primary_contrasts(differences: pd.DataFrame) -> pd.DataFrame:
    """One for each backbone, averaged over data sets and ε, with Holm's correction over the backbones."""
    rows = []
    for family, part in differences.groupby(FAMILY):
        models = in_order(part["model_label"])
        estimates, datasets = zip(*(_averaged(part[part["model_label"] == model]) for model in models), strict=True)
        judged = verdicts(estimates, MEASURES[str(family[2])].margin)
        for model, estimate, covered, (verdict, p) in zip(models, estimates, datasets, judged, strict=True):
            rows.append((*family, model, covered, *_interval(estimate), p, verdict, estimate.detectable(len(models))))
    return pd.DataFrame(rows, columns=CONTRAST_COLUMNS)


def exploratory_contrasts(differences: pd.DataFrame) -> pd.DataFrame:
    """Single cells, with no correction and no verdict."""
    keys = [*FAMILY, "model_label", *CELL]
    cells = differences.groupby(keys).agg(values=("difference", list), images=("images", "max"))
    intervals = [_interval(Estimate.of(values, 1 / images)) for values, images in cells.itertuples(index=False)]
    table = pd.DataFrame(intervals, cells.index, ["seeds", "mean", "low", "high"]).reset_index()
    return table.assign(eps=table["eps"].where(table["eps"] >= 0), kind="exploratory")
