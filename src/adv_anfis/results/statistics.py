"""Seed-paired tests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

LEVEL, POWER = 0.05, 0.8
FEWEST_SEEDS, MOST_SEEDS = 3, 100


@dataclass(frozen=True)
class Estimate:
    """The mean of differences, one for each seed."""

    seeds: int
    mean: float
    standard_error: float

    @classmethod
    def of(cls, differences: ArrayLike, resolution: float = 0.0) -> Estimate:
        """`resolution` is what one image is worth. Counts that happen to agree are no proof of zero variance."""
        values = np.asarray(differences, float)
        spread = max(values.std(ddof=1), resolution, 1e-12) if len(values) > 1 else math.nan
        return cls(len(values), float(values.mean()), float(spread / math.sqrt(len(values))))

    def _quantile(self, probability: float) -> float:
        return float(special.stdtrit(self.seeds - 1, probability))

    def _chance_above(self, distance: float) -> float:
        return float(special.stdtr(self.seeds - 1, -distance / self.standard_error))

    @property
    def half_width(self) -> float:
        """Of the 95% interval."""
        return self._quantile(1 - LEVEL / 2) * self.standard_error

    @property
    def p_different(self) -> float:
        return 2 * self._chance_above(abs(self.mean))

    @property
    def interval(self) -> tuple[float, float]:
        return self.mean - self.half_width, self.mean + self.half_width

    def p_equivalent(self, margin: float) -> float:
        """Two one-sided tests."""
        return self._chance_above(margin - abs(self.mean))

    def detectable(self, tests: int) -> float:
        """About the smallest true difference that would have been found four times in five."""
        return (self._quantile(1 - LEVEL / 2 / tests) + self._quantile(POWER)) * self.standard_error

    def seeds_needed(self, margin: float, tests: int) -> int | None:
        """For a verdict four times in five, if the mean and the spread stay as they are."""
        for seeds in range(max(FEWEST_SEEDS, self.seeds + 1), MOST_SEEDS + 1):
            then, size = Estimate(seeds, self.mean, self.standard_error * math.sqrt(self.seeds / seeds)), abs(self.mean)
            room = then._quantile(1 - LEVEL / tests) * then.standard_error
            within = 1 - then._chance_above(margin - size - room) - then._chance_above(margin + size - room)
            if size >= then.detectable(tests) or within >= POWER:
                return seeds
        return None


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [float(p) for p in adjusted.clip(max=1)]


def verdicts(family: Sequence[Estimate], margin: float) -> list[tuple[str, float]]:
    """Each estimate's verdict and adjusted p-value, with Holm's correction over those that have enough seeds."""
    tested = {place: each for place, each in enumerate(family) if each.seeds >= FEWEST_SEEDS}
    different = holm([each.p_different for each in tested.values()])
    equivalent = holm([each.p_equivalent(margin) for each in tested.values()])
    results = [("too few seeds", math.nan)] * len(family)
    for place, p_different, p_equivalent in zip(tested, different, equivalent, strict=True):
        if p_different < LEVEL:
            results[place] = "better" if family[place].mean > 0 else "worse", p_different
        else:
            results[place] = "equivalent" if p_equivalent < LEVEL else "undecided", p_different
    return results


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """The 95% interval that the draw of test images alone gives a share."""
    z = float(special.ndtri(1 - LEVEL / 2))
    centre, half = share + z**2 / (2 * count), z * math.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    return max(0, (centre - half) / (1 + z**2 / count)), min(1, (centre + half) / (1 + z**2 / count))
