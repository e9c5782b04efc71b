"""Every metric, once. Each is a column of results.csv or curves.csv, and one with a margin is also compared."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from adv_anfis.results.curves import area, log_radii, median_radius
lazy from adv_anfis.results.outcomes import Outcome

# What a metric is computed from: an outcome and the number of an ε; radii and the largest ε attacked; a run's record
type Scope = Literal["attack", "curve", "run"]
POINT = 0.01


@dataclass(frozen=True)
class Metric:
    title: str
    meaning: str
    scope: Scope
    # One value, or one for each image, so that two models are compared image by image. Larger is better.
    of: Callable[..., Any]
    # Differences within it count as none.
    margin: float | None = None
    # Its differences are ratios.
    is_logarithm: bool = False


def _standing(outcome: Outcome, step: int) -> float:
    return float(outcome.survived[step].mean()) if outcome.is_defined(step) else math.nan


def _ratio(outcome: Outcome, step: int) -> float:
    return _standing(outcome, step) / (float(outcome.clean.mean()) or math.nan)


METRICS = {
    "log_radius": Metric(
        "breaking radius",
        "The smallest perturbation found that makes a model misclassify an image. Two models are compared by the "
        "geometric mean of the ratio of their radii, over the images that both classify correctly and that broke.",
        "curve",
        lambda radii, _: log_radii(radii),
        math.log(1.05),
        is_logarithm=True,
    ),
    "clean_accuracy": Metric(
        "accuracy before the attack",
        "On the attacked images.",
        "attack",
        lambda outcome, _: outcome.clean.mean(),
    ),
    "adversarial_accuracy": Metric(
        "adversarial accuracy",
        "The share of the attacked images that is classified correctly both before and after the attack.",
        "attack",
        _standing,
        POINT,
    ),
    "test_accuracy": Metric(
        "clean accuracy", "Accuracy on the whole test set, without attack.", "run", lambda run: run.test_accuracy, POINT
    ),
    "robustness_ratio": Metric(
        "robustness ratio",
        "Accuracy under attack divided by clean accuracy on the same images.",
        "attack",
        _ratio,
        POINT,
    ),
    "attack_success_rate": Metric(
        "success rate",
        "The share of the correctly classified images that the attack breaks.",
        "attack",
        lambda outcome, step: 1 - _ratio(outcome, step),
    ),
    "median_radius": Metric(
        "median radius",
        "The median breaking radius of the images that are classified correctly.",
        "curve",
        lambda radii, _: median_radius(radii),
    ),
    "curve_area": Metric(
        "curve area", "Accuracy averaged over every ε from 0 to the largest attacked.", "curve", area, POINT
    ),
}
COMPARED = {name: metric.margin for name, metric in METRICS.items() if metric.margin}


def defined_mean(values: ArrayLike) -> float:
    numbers = np.asarray(values, float)
    known = numbers[~np.isnan(numbers)]
    return float(known.mean()) if known.size else math.nan


def measured(scope: Scope, *inputs: object) -> dict[str, float]:
    return {name: defined_mean(metric.of(*inputs)) for name, metric in METRICS.items() if metric.scope == scope}
