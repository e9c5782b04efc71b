"""A results folder as groups of runs that differ in nothing but the seed."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any, Self

import numpy as np

from adv_anfis.results.assessment import Assessment
from adv_anfis.results.keys import AXES, Basis, Cell, Search, Setup
from adv_anfis.results.metrics import METRICS
from adv_anfis.results.narrowing import Wanted, narrowed
from adv_anfis.results.reading import Run, read_runs
from adv_anfis.results.statistics import FEWEST_SEEDS
from adv_anfis.support.errors import UserError
from adv_anfis.support.variants import in_natural_order, unusual

# Their defaults follow the data set, so they tell runs apart only within one.
PER_DATASET = ("train.crop", "train.flip", "train.adversary.eps", "head.agreement_eps")
# Groups come by data set, backbone, head and recipe: these as in the paper, and then the others.
FIRST = ("mnist", "fashion_mnist", "cifar10", "cifar100", "convnet", "vgg", "resnet18", "fc", "anfis", "standard")
# A protocol and a norm
type Threat = tuple[str, str]


def overlaps[T](held: Mapping[int, frozenset[T]]) -> list[tuple[frozenset[T], list[int]]]:
    """Sets of things that several seeds have in common, each with all the seeds that have them."""
    pairs = combinations_with_replacement(dict.fromkeys(held.values()), 2)
    common = dict.fromkeys(first & second for first, second in pairs)
    return [(things, [seed for seed in sorted(held) if things <= held[seed]]) for things in common if things]


@dataclass(frozen=True, eq=False)
class Group:
    setup: Setup
    runs: dict[int, Run] = field(default_factory=dict)
    # The settings that set it apart from its peers in the folder
    apart: Setup = field(default_factory=Setup)

    @cached_property
    def portable(self) -> Setup:
        """Equal for the same experiment on another data set."""
        return self.setup.without("dataset", *PER_DATASET) | self.apart.part("dataset", *PER_DATASET).flat

    @cached_property
    def pools(self) -> dict[Threat, Pool]:
        threats = sorted({sample[:2] for run in self.runs.values() for sample in run.samples})
        return {threat: pool for threat in threats if (pool := Pool.of([self], threat))}


@dataclass(frozen=True, eq=False)
class Pool:
    """Groups on one data set, with the seeds and the searches that all of them have."""

    groups: Sequence[Group]
    threat: Threat
    basis: Basis
    seeds: list[int]

    @classmethod
    def of(cls, groups: Sequence[Group], threat: Threat) -> Self | None:
        """Seeds for a verdict come first, then the closing search, then the most work. What one run alone has, or a
        small trial, therefore displaces nothing."""
        held: dict[int, dict[int, frozenset[Search]]] = defaultdict(dict)
        for seed, run in groups[0].runs.items():
            for sample, searches in run.samples.items():
                others = (group.runs[seed].samples.get(sample, ()) if seed in group.runs else () for group in groups)
                # A transfer is made on another model for each run.
                shared = frozenset(search for search in searches.intersection(*others) if not search.attack.source)
                if sample[:2] == threat:
                    held[sample[2]][seed] = shared
        pools = [cls(groups, threat, Basis(found), seeds) for each in held.values() for found, seeds in overlaps(each)]
        return max((pool for pool in pools if pool.basis.attacks), key=cls._rank, default=None)

    def _rank(self) -> tuple[object, ...]:
        basis, seeds = self.basis, len(self.seeds)
        work = seeds * basis.images * (len(basis.cells) + bool(basis.curve))
        return bool(basis.eps), min(seeds, FEWEST_SEEDS), bool(basis.closed_eps), work, seeds, sorted(basis.searches)

    @property
    def group(self) -> Group:
        """Of a pair, the one that is compared with the baseline."""
        return self.groups[-1]

    def runs(self, side: int = -1) -> list[Run]:
        return [self.groups[side].runs[seed] for seed in self.seeds]

    def assessments(self, side: int = -1) -> list[Assessment]:
        return [run.on(self.basis) for run in self.runs(side)]

    def values(self, metric: str, cell: Cell | None = None, side: int = -1) -> list[Any]:
        """For each seed; undefined where radii are missing or unreliable."""
        scope, of = METRICS[metric].scope, METRICS[metric].of
        if scope == "run":
            return [of(run.record) for run in self.runs(side)]
        if cell:
            return [of(*each.at(*cell)) for each in self.assessments(side)]
        return [of(*a.radii) if a.curve and a.evidence.trusts_radii else np.nan for a in self.assessments(side)]


def _in_order(runs: list[Run]) -> list[Run]:
    values = in_natural_order(value for run in runs for value in run.setup.flat.values())
    ranks = {value: rank for rank, value in enumerate(dict.fromkeys([*FIRST, *values]))}

    def rank(run: Run) -> list[list[int]]:
        return [[ranks[each] for each in (run.setup[axis], *run.setup.part(axis).flat.values())] for axis in AXES]

    return sorted(runs, key=lambda run: (rank(run), run.seed))


def _set_apart(setups: Sequence[Setup]) -> list[Setup]:
    recipes = [(setup.part("dataset"), setup["train"], bool(setup["head.agreement_eps"])) for setup in setups]
    found = [unusual([0] * len(setups), [setup.part("train.name").flat for setup in setups])]
    found.append(unusual(recipes, [setup.part(*PER_DATASET).flat for setup in setups]))
    for axis in AXES:
        parts = [setup.part(axis).without(*PER_DATASET) for setup in setups]
        found.append(unusual([part[axis] for part in parts], [part.flat for part in parts]))
    return [Setup() | dict(ChainMap(*flats)) for flats in zip(*found, strict=True)]


@dataclass(frozen=True)
class Study:
    results_dir: Path
    groups: list[Group]
    problems: list[str]

    @classmethod
    def read(cls, results_dir: Path, wanted: Wanted | None = None) -> Study:
        runs, problems = read_runs(results_dir)
        if not runs:
            advice = problems or ["Make one with `python -m adv_anfis run`."]
            raise UserError("\n".join([f"results_dir={results_dir} holds no finished run.", *advice]))
        runs = _in_order(narrowed(runs, wanted or {}))
        groups: dict[Setup, Group] = {}
        for run, apart in zip(runs, _set_apart([run.setup for run in runs]), strict=True):
            groups.setdefault(run.setup, Group(run.setup, {}, apart)).runs[run.seed] = run
        return cls(results_dir, list(groups.values()), problems)

    @cached_property
    def runs(self) -> list[Run]:
        return sorted((run for group in self.groups for run in group.runs.values()), key=lambda run: run.path)

    @cached_property
    def threats(self) -> list[Threat]:
        """Pixel before normalized, and L∞ before L2."""
        return sorted({threat for group in self.groups for threat in group.pools}, reverse=True)

    def pools(self, threat: Threat) -> list[Pool]:
        return [group.pools[threat] for group in self.groups if threat in group.pools]
