"""The comparisons in words: what they show, what they leave out, and the commands that would settle them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from adv_anfis.report import labels
from adv_anfis.report.commands import run_command
from adv_anfis.report.contrasts import MAIN_MEASURES, PARTIAL, Labelled, difference, measure_name, scaled, unit
from adv_anfis.report.table import counted, shown
from adv_anfis.results.comparisons import Comparison, Contrast
from adv_anfis.results.gaps import Gap, by_command, gaps
from adv_anfis.results.outcomes import format_eps
from adv_anfis.results.question import Question
from adv_anfis.results.statistics import FEWEST_SEEDS, MOST_SEEDS
from adv_anfis.results.study import Group, Pool, Study

OPENINGS = {
    "better": "{} is more robust than {}",
    "worse": "{} is less robust than {}",
    "equivalent": "{} is as robust as {}",
    "undecided": "These runs cannot tell whether {} is more or less robust than {}",
    "too few seeds": f"Judging {{}} against {{}} takes at least {FEWEST_SEEDS} seeds",
}
DIRECTIONS = {"better": "higher", "worse": "lower"}
WHY_THE_RADIUS = (
    "The radius decides because it weighs all images and data sets alike. The other measures depend on the ε that "
    "were attacked, and see nothing where accuracy is near 0."
)


@dataclass(frozen=True)
class Step:
    text: str = ""
    commands: Sequence[str] = ()


@dataclass(frozen=True)
class Answer:
    verdict: str
    opening: str
    evidence: str
    next_step: Step

    @classmethod
    def of(cls, each: Labelled, lead: Contrast, study: Study) -> Answer:
        comparison, opening = each.comparison, OPENINGS[lead.verdict].format(*each.sides)
        threat, contrasts = comparison.threat, comparison.contrasts
        name = measure_name(lead.measure, threat)
        sentences = [
            f"The deciding measure is the {name}: {difference(lead, True).text}, "
            + "with its 95% interval, " * lead.is_tested
            + f"from {counted(len(lead.seeds), 'seed')} on {labels.listed(labels.datasets_of(lead))}."
        ]
        if comparison.is_divided:
            opening = f"It depends on the data set. On average, {opening.replace('These runs', 'these runs', 1)}"
            found = comparison.by_dataset(lead.measure).items()
            means = (
                f"{labels.datasets_of(c)[0]} {shown(scaled(c.measure, c.estimate.mean), 1, '+')}" for _, c in found
            )
            sentences.append(f"The data sets disagree in {name} ({', '.join(m + unit(lead.measure) for m in means)}).")
        dissenting = [
            other
            for other in contrasts.values()
            if other.verdict in DIRECTIONS and other.verdict != lead.verdict and other.measure != "test_accuracy"
        ]
        for other in contrasts.values():
            if other is not lead and (other.measure in MAIN_MEASURES or other in dissenting):
                text = f"{measure_name(other.measure, threat).capitalize()} {difference(other, True).text}"
                sentences.append(text + f": {other.verdict}" * other.is_tested + ".")
        if dissenting:
            found_otherwise = (f"{measure_name(c.measure, threat)} is {DIRECTIONS[c.verdict]}" for c in dissenting)
            opening += f", though its {labels.listed(found_otherwise)}"
            sentences.append(WHY_THE_RADIUS * (lead.measure == "log_radius"))
        if lead.measure != "log_radius":
            sentences.append(
                "There are too few reliable radii to go by, and accuracies near 0 cannot tell models apart."
            )
        evidence = " ".join(sentences + [PARTIAL] * comparison.is_partial)
        return cls(lead.verdict, f"{each.context}: {opening}.", evidence, _next_step(comparison, lead, study))


def _next_step(comparison: Comparison, lead: Contrast, study: Study) -> Step:
    unchanged = "if the difference and its spread stay as they are"
    if comparison.is_partial:
        seeds, text = lead.seeds, "To add it:"
    elif lead.verdict not in ("undecided", "too few seeds"):
        return Step()
    elif needed := lead.seeds_needed:
        seeds = [seed for seed in range(needed) if seed not in lead.seeds][: needed - len(lead.seeds)]
        text = f"About {needed} seeds would decide it, {unchanged}. " * lead.is_tested + f"To add {len(seeds)} more:"
    else:
        return Step(f"Even {MOST_SEEDS} seeds are unlikely to decide it, {unchanged}.")
    work = [(g, searches) for pair in lead.pairs for g in pair.groups for searches in by_command(pair.basis.searches)]
    return Step(text, [run_command(study, group.setup, seeds, searches, True) for group, searches in work])


def _gap_step(gap: Gap, pool: Pool | None, study: Study) -> Step:
    first, is_outdated = gap.searches[0], any(search.attack.is_outdated for search in gap.missed)
    work = labels.listed(labels.attack_names(search.attack for search in gap.missed).values())
    work += f" on {counted(first.images, 'image')} at ε = {', '.join(map(format_eps, first.eps))}"
    who = [f"{labels.model_name(g)}, seed {labels.listed(map(str, seeds))}" for g, seeds in gap.lacking.items()]
    reason = f"missing for {'; '.join(who)}" if who else "only a head with rules can be attacked so"
    reason = "made by an earlier release, and not for every run" if is_outdated else reason
    effect = "There is nothing to compare"
    if pool:
        effect = "Those seeds do not count" if pool.basis.searches >= set(gap.missed) else "It does not count"
    commands = [run_command(study, g.setup, seeds, gap.searches, is_outdated) for g, seeds in gap.lacking.items()]
    return Step(f"{work}: {reason}. {effect}.", commands)


def left_out(study: Study, question: Question) -> Iterator[tuple[str, Step]]:
    """Each with the name of the models that it is about."""
    pairs = question.pairs(study.groups)
    every: list[Sequence[Group]] = [*pairs, *([g] for g in study.groups if not any(g in pair for pair in pairs))]
    for threat in study.threats:
        for groups in every:
            pool, about = Pool.of(groups, threat), " vs. ".join(map(labels.model_name, reversed(groups)))
            about += f" on {labels.dataset_name(groups[-1])}" + f" ({', '.join(threat)})" * (
                threat != ("pixel", "Linf")
            )
            yield from ((about, _gap_step(gap, pool, study)) for gap in gaps(groups, threat, pool))
