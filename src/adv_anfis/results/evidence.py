"""What follows from all searches on the same images: one record for each image, and the views of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from adv_anfis.config.attacks import Traits
from adv_anfis.results.curves import Radii
from adv_anfis.results.outcomes import NOTES, PARTIAL, Flags, Outcome
from adv_anfis.results.records import CURVE

# Radii are not to be trusted if this share of them is missing, or is undercut by an attack at a fixed ε.
MOST_LOOSE, UNDERCUT = 0.1, 1.1


@dataclass(frozen=True)
class Breaks:
    """For each image, the smallest ε at which it was seen broken, and by what."""

    # 0 for an image that is misclassified as it is, infinite for one that nothing broke
    eps: Radii
    # Empty in those two cases
    by: NDArray[np.str_]

    @classmethod
    def of(cls, sample: Outcome, outcomes: Sequence[Outcome]) -> Breaks:
        """On the images of `sample`. Each outcome is on all or some of them."""
        seen = np.full((1 + len(outcomes), len(sample.rows)), np.inf)
        seen[0, ~sample.clean] = 0
        for found, outcome in zip(seen[1:], outcomes, strict=True):
            found[np.searchsorted(sample.rows, outcome.rows)] = outcome.smallest_breaking_eps()
        return cls(seen.min(0), np.array(["", *(outcome.attack for outcome in outcomes)])[seen.argmin(0)])


def _beats(other: Flags, own: Flags) -> bool:
    """By more than a point, and more than chance: McNemar's test on the images where the two disagree."""
    wins, losses = int((own & ~other).sum()), int((other & ~own).sum())
    return wins - losses > max(0.01 * len(own), 2.33 * math.sqrt(wins + losses))


@dataclass(frozen=True)
class Evidence:
    """One model's outcomes under `pixel` in one norm: attacks on the same images, and a radius search on some."""

    outcomes: Sequence[Outcome]
    curve: Outcome | None = None

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Evidence:
        """Of one evaluation."""
        curve = next((outcome for outcome in outcomes if outcome.attack == CURVE), None)
        return cls([outcome for outcome in outcomes if outcome is not curve], curve)

    @cached_property
    def _counted(self) -> list[Outcome]:
        return [outcome for outcome in self.attacks if outcome.traits.role != "other"]

    @cached_property
    def attacks(self) -> list[Outcome]:
        """The outcomes, with each gradient attack marked wherever one without those gradients does better."""
        blind = [other for other in self.outcomes if not other.traits.uses_gradients]

        def lost_to(outcome: Outcome, step: int, eps: float) -> list[str]:
            return [
                "beaten_by_transfer" if other.traits.needs_source else "beaten_by_square"
                for other in blind
                if eps in other.eps and _beats(other.survived[other.eps.index(eps)], outcome.survived[step])
            ]

        return [
            each.with_findings([lost_to(each, *step) for step in enumerate(each.eps)]) if each.can_be_masked else each
            for each in self.outcomes
        ]

    @cached_property
    def breaks(self) -> Breaks:
        return Breaks.of(self._sample, [*self._counted, *filter(None, [self.curve])])

    @cached_property
    def worst(self) -> Outcome | None:
        """At each ε that was attacked, the images that nothing has broken within it."""
        if not self._counted:
            return None
        radii = sorted({eps for outcome in self._counted for eps in outcome.eps})
        survived = self.breaks.eps > np.array(radii)[:, None]
        findings = tuple(self._findings(eps, standing) for eps, standing in zip(radii, survived, strict=True))
        fields = {"attack": "worst", "traits": Traits(), "radius": self.breaks.eps, "examples": {}}
        return replace(self._counted[0], eps=tuple(radii), survived=survived, findings=findings, **fields)  # type: ignore[arg-type]

    def _findings(self, eps: float, standing: Flags) -> tuple[str, ...]:
        here = [(outcome, outcome.eps.index(eps)) for outcome in self._counted if eps in outcome.eps]
        found = dict.fromkeys(finding for outcome, step in here for finding in outcome.findings[step])
        if any(outcome.is_defined(step) for outcome, step in here):
            found.pop("non_finite_gradient", None)
        is_closed = any(outcome.traits.closes for outcome, _ in here)
        if is_closed or not standing.any():
            found = {finding: None for finding in found if finding in NOTES}
        return (*[PARTIAL] * (not is_closed), *found)

    @property
    def with_worst(self) -> list[Outcome]:
        return [*self.attacks, *filter(None, [self.worst])]

    @property
    def _sample(self) -> Outcome:
        return next(filter(None, [*self.outcomes, self.curve]))

    def _on_curve(self, breaks: Breaks) -> Radii:
        assert self.curve is not None
        return breaks.eps[np.searchsorted(self._sample.rows, self.curve.rows)]

    @property
    def radii(self) -> Radii:
        """The breaking radii of the curve's images."""
        return self._on_curve(self.breaks)

    @property
    def trusts_radii(self) -> bool:
        assert self.curve is not None
        found, bound = self.curve.smallest_breaking_eps(), self._on_curve(Breaks.of(self._sample, self._counted))
        loose = (np.isinf(found) | (found > UNDERCUT * bound))[self.curve.clean]
        return bool(loose.sum() <= MOST_LOOSE * len(loose))
