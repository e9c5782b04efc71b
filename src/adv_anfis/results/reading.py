"""Reading a results folder: every intact run, once."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from adv_anfis.results.assessment import Assessment
from adv_anfis.results.keys import Basis, Search, Setup
from adv_anfis.results.records import RunRecord
from adv_anfis.results.store import RunFolder, StoredOutcome, read_outcome
from adv_anfis.support.errors import UserError


@dataclass(eq=False)
class Run:
    path: str
    record: RunRecord
    outcomes: dict[Search, StoredOutcome]
    _assessed: dict[Basis, Assessment] = field(default_factory=dict, init=False)

    @cached_property
    def setup(self) -> Setup:
        return Setup.of(self.record.run)

    @property
    def seed(self) -> int:
        return self.record.run.seed

    @cached_property
    def samples(self) -> dict[tuple[str, str, int], frozenset[Search]]:
        """By protocol, norm and number of images: the attacks on them, and the radius searches on any part of them."""
        attacks = [search for search in sorted(self.outcomes) if not search.is_curve]
        return {
            (protocol, norm, images): frozenset(
                search
                for search in self.outcomes
                if (search.protocol, search.norm) == (protocol, norm)
                and (search.images == images or (search.is_curve and search.images < images))
            )
            for protocol, norm, images in dict.fromkeys((each.protocol, each.norm, each.images) for each in attacks)
        }

    def on(self, basis: Basis) -> Assessment:
        """As if it had had these searches and no others."""
        if basis not in self._assessed:
            curve = self.outcomes[basis.curve].outcome if basis.curve else None
            self._assessed[basis] = Assessment({search: self.outcomes[search] for search in basis.attacks}, curve)
        return self._assessed[basis]


def read_run(folder: RunFolder, results_dir: Path, problems: list[str]) -> Run:
    name, record, found = folder.path.relative_to(results_dir).as_posix(), folder.read_record(), {}
    for path in folder.outcome_paths():
        try:
            found[path.stem] = read_outcome(path)
        except UserError as error:
            problems.append(str(error).replace(str(path), path.relative_to(results_dir).as_posix()))
    own = [stored for stored in found.values() if stored.record.weights == record.weights]
    if foreign := len(found) - len(own):
        problems.append(f"{name}: {foreign} outcomes belong to other weights than the run's, and are left out.")
    keys = {stem: stored.record.key for stem, stored in found.items()}
    by_examples = sorted(own, key=lambda stored: stored.record.key.examples)
    return Run(name, record, {Search.of(stored.record.key, keys): stored for stored in by_examples})


def read_runs(results_dir: Path) -> tuple[list[Run], list[str]]:
    """The runs, and a sentence about each file that could not be used."""
    runs: dict[tuple[Setup, int], Run] = {}
    problems = RunFolder.strays_in(results_dir)
    for folder in RunFolder.all_in(results_dir):
        try:
            run = read_run(folder, results_dir, problems)
        except UserError as error:
            problems.append(str(error).replace(str(folder.path), folder.path.relative_to(results_dir).as_posix()))
            continue
        if (first := runs.setdefault((run.setup, run.seed), run)) is not run:
            problems.append(f"{run.path} has the settings and the seed of {first.path}, and is left out.")
    return list(runs.values()), problems
