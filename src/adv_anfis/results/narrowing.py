"""Keeping the runs and outcomes that have given settings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from adv_anfis.results.keys import Search, Setup
from adv_anfis.results.reading import Run
from adv_anfis.results.records import ESCALATION
from adv_anfis.results.store import StoredOutcome
from adv_anfis.support.errors import UserError, suggest
from adv_anfis.support.variants import in_natural_order

# For each setting, the values that pass
type Wanted = Mapping[str, Sequence[str]]


def is_same(value: str, typed: str) -> bool:
    try:
        return math.isclose(Fraction(value), Fraction(typed))
    except ValueError, ZeroDivisionError:
        return value.replace(" ", "").casefold() == typed.replace(" ", "").casefold()


def _passes(settings: Setup, wanted: Wanted) -> bool:
    """As in a sweep, a setting holds only where it applies: `head.rules=5` keeps FC."""
    return all(any(is_same(settings[key], each) for each in typed) for key, typed in wanted.items() if settings[key])


def _of_run(run: Run) -> Setup:
    return run.setup | {"seed": str(run.seed)}


def _of_search(search: Search) -> Setup:
    name, images = search.attack.name, "eval.curve_images" if search.is_curve else "eval.images"
    settings = Setup() | {"protocol": search.protocol, "norm": search.norm, images: str(search.images)}
    if search.is_curve or name == ESCALATION:
        return settings | {"eval.escalate": "true"} if name == ESCALATION else settings
    return settings | {"attack": name} | {f"attack.{name}.{key}": value for key, value in search.attack.settings.items}


def _at(search: Search, stored: StoredOutcome, wanted: Wanted) -> tuple[Search, StoredOutcome]:
    steps = [step for step, eps in enumerate(search.eps) if _passes(Setup() | {"eps": str(eps)}, wanted)]
    eps, findings = (tuple(each[step] for step in steps) for each in (search.eps, stored.outcome.findings))
    outcome = replace(stored.outcome, eps=eps, survived=stored.outcome.survived[steps], findings=findings)  # type: ignore[arg-type]
    return replace(search, eps=outcome.eps), replace(stored, outcome=outcome)


def _outcomes(run: Run, wanted: Wanted) -> dict[Search, StoredOutcome]:
    kept = [_at(*entry, wanted) for entry in run.outcomes.items() if _passes(_of_search(entry[0]), wanted)]
    # The closing search counts what the attacks before it broke.
    dropped = {search.digest for search in run.outcomes} - {search.digest for search, _ in kept}
    return {
        search: stored
        for search, stored in kept
        if search.is_curve or (search.eps and dropped.isdisjoint(search.after))
    }


def narrowed(runs: list[Run], wanted: Wanted) -> list[Run]:
    if not wanted:
        return runs
    searches = {search for run in runs for search in run.outcomes}
    radii = {Setup() | {"eps": f"{eps:.12g}"} for search in searches for eps in search.eps}
    stored = {*map(_of_run, runs), *map(_of_search, searches), *radii, Setup() | {"eval.escalate": "false"}}
    for key, typed in wanted.items():
        if not (values := in_natural_order(settings[key] for settings in stored if settings[key])):
            known = {key.removesuffix(".name") for settings in stored for key in settings.flat}
            raise UserError(f"No stored run has a setting '{key}'. {suggest(key, known)}")
        if not any(is_same(value, each) for value in values for each in typed):
            raise UserError(f"No stored run has {key}={','.join(typed)}. They have {', '.join(values)}.")
    kept = {run: replace(run, outcomes=_outcomes(run, wanted)) for run in runs if _passes(_of_run(run), wanted)}
    if not (runs := [part for run, part in kept.items() if part.samples or not run.samples]):
        raise UserError(f"No stored run has the given {', '.join(wanted)} at once.")
    return runs
