"""Reading a results folder: every intact run, with each attack counted once."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from adv_anfis.results.records import CURVE, ESCALATION, RunRecord
from adv_anfis.results.store import RunFolder, StoredOutcome, read_outcome
from adv_anfis.support.errors import UserError
from adv_anfis.support.hashing import digest


@dataclass
class Run:
    path: str
    record: RunRecord
    attacks: list[StoredOutcome] = field(default_factory=list)
    curves: list[StoredOutcome] = field(default_factory=list)


def _merged(units: list[StoredOutcome]) -> StoredOutcome:
    """One attack, stored under several ε lists. Where they overlap, the longest list counts."""
    if len(units) == 1:
        return units[0]
    units = sorted(units, key=lambda unit: (-len(unit.outcome.eps), -len(unit.outcome.examples)))
    steps: dict[float, tuple[StoredOutcome, int]] = {}
    for unit in units:
        for step, eps in enumerate(unit.outcome.eps):
            steps.setdefault(eps, (unit, step))
    ordered = [steps[eps] for eps in sorted(steps)]
    survived = np.stack([unit.outcome.survived[step] for unit, step in ordered])
    if units[0].record.key.protocol == "pixel":
        survived = np.logical_and.accumulate(survived)
    findings = tuple(unit.outcome.findings[step] for unit, step in ordered)
    radius = np.stack([unit.outcome.smallest_breaking_eps() for unit in units]).min(0)
    outcome = replace(units[0].outcome, eps=tuple(sorted(steps)), survived=survived, findings=findings, radius=radius)
    return replace(units[0], outcome=outcome)


def _read_run(folder: RunFolder, results_dir: Path, problems: list[str]) -> Run:
    run = Run(folder.path.relative_to(results_dir).as_posix(), folder.read_record())
    units, foreign = defaultdict(list), 0
    for path in folder.outcome_paths():
        try:
            stored = read_outcome(path)
        except UserError as error:
            problems.append(str(error).replace(str(path), path.relative_to(results_dir).as_posix()))
            continue
        key = stored.record.key
        if stored.record.weights != run.record.weights:
            foreign += 1
        elif key.name == CURVE:
            run.curves.append(stored)
        else:
            same_attack = {"eps": (), "examples": 0} | ({"attack": {}} if key.name == ESCALATION else {})
            units[digest(key.model_copy(update=same_attack).identity())].append(stored)
    if foreign:
        problems.append(f"{run.path}: {foreign} outcomes belong to other weights than the run's, and are left out.")
    run.attacks = [_merged(each) for each in units.values()]
    return run


def read_runs(results_dir: Path) -> tuple[list[Run], list[str]]:
    """The runs, and a sentence about each file that could not be used."""
    runs: list[Run] = []
    problems: list[str] = []
    for folder in RunFolder.all_in(results_dir):
        try:
            run = _read_run(folder, results_dir, problems)
        except UserError as error:
            problems.append(str(error).replace(str(folder.path), folder.path.relative_to(results_dir).as_posix()))
            continue
        if any(other.record.run == run.record.run for other in runs if other.record.run.seed == run.record.run.seed):
            problems.append(f"{run.path} is a copy of another run, and is left out.")
        else:
            runs.append(run)
    return runs, problems
