"""What a pool leaves out, and the work that would bring it in."""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass

from adv_anfis.results.keys import WORST, Basis, Search, best_curve
from adv_anfis.results.study import Group, Pool, Threat


@dataclass(frozen=True)
class Gap:
    """Work that some runs have had and others have not."""

    # As one command makes them
    searches: list[Search]
    # Those of them that some run lacks
    missed: list[Search]
    # The seeds of each group that need it, trained or not
    lacking: dict[Group, list[int]]


def by_command(searches: Set[Search], usual: Sequence[Search] = ()) -> list[list[Search]]:
    """The closing search comes with the attacks before it, and the radius search with the usual attacks."""
    closed = [[*sorted(s for s in searches if s.digest in each.after), each] for each in sorted(searches) if each.after]
    loose, namesakes = defaultdict(list), Counter[object]()
    for search in sorted(search for search in set(searches).difference(*closed) if not search.is_curve):
        kind = search.images, search.eps, search.attack.traits.needs_rules
        namesakes[kind, search.attack.name] += 1
        loose[kind, namesakes[kind, search.attack.name]].append(search)
    commands = sorted([*closed, *loose.values()], key=lambda each: -len(set(each).intersection(usual)))
    if curve := best_curve(searches):
        next((each for each in commands if each[0].images >= curve.images), []).append(curve)
    return commands


def gaps(groups: Sequence[Group], threat: Threat, pool: Pool | None) -> list[Gap]:
    """A trial on fewer images needs no completing, nor does the work of an earlier release beside a complete pool."""
    runs = [run for group in groups for run in group.runs.values()]
    samples = [(run, sample) for run in runs for sample in run.samples if sample[:2] == threat]
    fewest = pool.basis.images if pool else max((sample[2] for _, sample in samples), default=0)
    searches = {s for run, sample in samples if sample[2] >= fewest for s in run.samples[sample] if not s.attack.source}
    if pool and pool.basis.closed_eps:
        searches = {search for search in searches if search in pool.basis.searches or not search.attack.is_outdated}
    found, seeds, covered = [], sorted({run.seed for run in runs}), set[Search]()
    with_rules = [group for group in groups if any(run.record.run.head.has_rules for run in group.runs.values())]

    def lacks(group: Group, seed: int, search: Search) -> bool:
        return seed not in group.runs or search not in group.runs[seed].outcomes

    for command in by_command(searches, pool.basis.attacks if pool else []):
        missed = [s for s in command if s not in covered and any(lacks(g, seed, s) for g in groups for seed in seeds)]
        covered.update(command)
        # No command repeats an outdated search, so all runs need its successor.
        is_outdated = any(search.attack.is_outdated for search in missed)
        able = with_rules if command[0].attack.traits.needs_rules else groups
        lacking = {g: [seed for seed in seeds if is_outdated or any(lacks(g, seed, s) for s in missed)] for g in able}
        if missed:
            found.append(Gap(command, missed, {group: each for group, each in lacking.items() if each}))
    return found


def lowest_worst(pool: Pool, eps: float) -> float:
    """The mean worst case, if each run counted all that it has had on these images."""
    sample = *pool.threat, pool.basis.images
    found = [run.on(Basis(run.samples[sample])).at(WORST, eps) for run in pool.runs()]
    return sum(float(outcome.survived[step].mean()) for outcome, step in found) / len(found)
