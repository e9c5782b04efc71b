"""What some searches on the same images show of one run, with each attack counted once."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adv_anfis.results.curves import Radii
from adv_anfis.results.evidence import Evidence
from adv_anfis.results.keys import WORST, Attack, Search
from adv_anfis.results.outcomes import Outcome
from adv_anfis.results.store import OutcomeRecord, StoredOutcome


def _merged(outcomes: list[Outcome], stays_broken: bool) -> Outcome:
    """One attack, stored under several ε lists. Where they overlap, the longest list counts."""
    by_length = sorted(outcomes, key=lambda outcome: len(outcome.eps))
    steps = {eps: (outcome, step) for outcome in by_length for step, eps in enumerate(outcome.eps)}
    ordered = [steps[eps] for eps in sorted(steps)]
    survived = np.stack([outcome.survived[step] for outcome, step in ordered])
    return replace(
        by_length[-1],
        eps=tuple(sorted(steps)),
        survived=np.logical_and.accumulate(survived) if stays_broken else survived,
        findings=tuple(outcome.findings[step] for outcome, step in ordered),
        radius=np.stack([outcome.smallest_breaking_eps() for outcome in outcomes]).min(0),
    )


@dataclass(frozen=True)
class Assessment:
    stored: dict[Search, StoredOutcome]
    curve: Outcome | None

    @property
    def record(self) -> OutcomeRecord:
        """For what all its outcomes share."""
        return next(iter(self.stored.values())).record

    @property
    def is_pixel(self) -> bool:
        return self.record.key.protocol == "pixel"

    @cached_property
    def _by_attack(self) -> dict[Attack, Outcome]:
        lists = defaultdict(list)
        for search, stored in self.stored.items():
            lists[search.attack].append(stored.outcome)
        return {attack: _merged(outcomes, self.is_pixel) for attack, outcomes in lists.items()}

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(list(self._by_attack.values()), self.curve)

    @cached_property
    def outcomes(self) -> dict[Attack, Outcome]:
        """Under `pixel` with the worst case, if any of the attacks counts in it."""
        if not self.is_pixel:
            return self._by_attack
        return dict(zip([*self._by_attack, WORST], self.evidence.with_worst, strict=False))

    def at(self, attack: Attack, eps: float) -> tuple[Outcome, int]:
        return self.outcomes[attack], self.outcomes[attack].eps.index(eps)

    @cached_property
    def radii(self) -> tuple[Radii, float]:
        """What the metrics of a curve are computed from."""
        return self.evidence.radii, max(self.outcomes[WORST].eps) if WORST in self.outcomes else 0
