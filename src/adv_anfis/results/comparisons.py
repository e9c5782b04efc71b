"""One value of a setting against another, paired by seed, on the evidence that both have."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from adv_anfis.results.keys import WORST, Cell, Setup
from adv_anfis.results.metrics import COMPARED, METRICS, defined_mean
from adv_anfis.results.question import Question
from adv_anfis.results.statistics import FEWEST_SEEDS, Estimate, verdicts
from adv_anfis.results.study import Pool, Study, Threat, overlaps


class Pair(Pool):
    """The baseline and one other group."""

    def cells(self, measure: str) -> Sequence[Cell | None]:
        if METRICS[measure].scope != "attack":
            return [None]
        return [(WORST, eps) for eps in self.basis.eps] if self.threat[0] == "pixel" else self.basis.cells

    @cached_property
    def differences(self) -> dict[str, dict[int, list[float]]]:
        """By measure and seed, one for each cell. A seed for which any is undefined is left out."""
        found = {}
        for measure in COMPARED:
            sides = [[self.values(measure, cell, side) for side in (1, 0)] for cell in self.cells(measure)]
            rows = {seed: [defined_mean(a[n] - b[n]) for a, b in sides] for n, seed in enumerate(self.seeds)}
            found[measure] = {seed: row for seed, row in rows.items() if row and not np.isnan(row).any()}
        return found

    def resolution(self, measure: str) -> float:
        """What one image is worth in one cell."""
        images = {"attack": self.basis.images, "run": self.runs()[0].record.data.sizes["test"]}
        return 1 / images.get(METRICS[measure].scope, math.inf)

    def by_cell(self, measure: str) -> Iterator[tuple[Cell | None, Estimate]]:
        columns = zip(*self.differences[measure].values(), strict=True)
        return zip(self.cells(measure), (Estimate.of(each, self.resolution(measure)) for each in columns), strict=False)


@dataclass(eq=False)
class Contrast:
    """In one measure: each seed's difference, averaged over cells and then over data sets."""

    measure: str
    pairs: list[Pair]
    seeds: list[int]
    # Until `compare` has tested it among its family
    verdict: str = ""
    p: float = math.nan
    tests: int = 1

    @classmethod
    def of(cls, pairs: Sequence[Pair], measure: str) -> Contrast | None:
        """On the seeds that most data sets share; one with too few for a verdict does not cost the others theirs."""
        seeds = {seed for pair in pairs for seed in pair.differences[measure]}
        held = {s: frozenset(n for n, pair in enumerate(pairs) if s in pair.differences[measure]) for s in seeds}
        found = [cls(measure, [pairs[n] for n in sorted(numbers)], shared) for numbers, shared in overlaps(held)]
        return max(found, key=lambda c: (c.is_tested, len(c.pairs), len(c.seeds)), default=None)

    @cached_property
    def estimate(self) -> Estimate:
        means = [[np.mean(pair.differences[self.measure][seed]) for seed in self.seeds] for pair in self.pairs]
        cells = sum(len(pair.cells(self.measure)) for pair in self.pairs)
        return Estimate.of(np.mean(means, axis=0), min(pair.resolution(self.measure) for pair in self.pairs) / cells)

    @property
    def is_tested(self) -> bool:
        return len(self.seeds) >= FEWEST_SEEDS

    @property
    def seeds_needed(self) -> int | None:
        return self.estimate.seeds_needed(COMPARED[self.measure], self.tests) if self.is_tested else FEWEST_SEEDS


@dataclass(frozen=True)
class Comparison:
    """The same pair of models on every data set."""

    threat: Threat
    # Both lack the closing search.
    is_partial: bool
    pairs: list[Pair] = field(default_factory=list, compare=False)

    @cached_property
    def contrasts(self) -> dict[str, Contrast]:
        return {measure: found for measure in COMPARED if (found := Contrast.of(self.pairs, measure))}

    def by_dataset(self, measure: str) -> dict[Pair, Contrast]:
        """With no correction and no verdict."""
        return {pair: found for pair in self.pairs if (found := Contrast.of([pair], measure))}

    @property
    def deciding(self) -> Contrast | None:
        """The radius, which covers every ε; accuracy only where that has the seeds for a verdict and the radius not."""
        found = [self.contrasts[name] for name in ("log_radius", "adversarial_accuracy") if name in self.contrasts]
        return max(found, key=lambda contrast: contrast.is_tested, default=None)

    @property
    def is_divided(self) -> bool:
        """A gain on one data set and a loss on another can average to anything."""
        if not (lead := self.deciding):
            return False
        means = [0, *(each.estimate.mean for each in self.by_dataset(lead.measure).values() if each.is_tested)]
        return min(max(means), -min(means)) > COMPARED[lead.measure]


def compare(study: Study, question: Question) -> list[Comparison]:
    """With Holm's correction over the backbones."""
    families: dict[object, dict[tuple[Setup, ...], Comparison]] = defaultdict(dict)
    for threat in study.threats:
        for groups in question.pairs(study.groups):
            if pair := Pair.of(groups, threat):
                kind = threat, threat[0] == "pixel" and not pair.basis.closed_eps
                setups = tuple(group.portable for group in groups)
                family = families[kind, *(setup.without("model") for setup in setups)]
                family.setdefault(setups, Comparison(*kind)).pairs.append(pair)
    for family in families.values():
        for measure, margin in COMPARED.items():
            contrasts = [each.contrasts[measure] for each in family.values() if measure in each.contrasts]
            tests = max(1, sum(contrast.is_tested for contrast in contrasts))
            for contrast, judged in zip(contrasts, verdicts([c.estimate for c in contrasts], margin), strict=True):
                contrast.verdict, contrast.p, contrast.tests = *judged, tests
    return [comparison for family in families.values() for comparison in family.values()]
