"""One model's results as lines of text, for the terminal and for `print`."""

import math
from collections.abc import Sequence

from adv_anfis.results.curves import Radii, median_radius
from adv_anfis.results.outcomes import Outcome, format_eps, verdict
from adv_anfis.results.records import RuleUse
from adv_anfis.support.variants import aligned


def _shown(value: float, style: str) -> str:
    return "undefined" if math.isnan(value) else format(value, style)


def table_lines(outcomes: Sequence[Outcome], checked: bool) -> list[str]:
    rows = [["attack", "ε", "images", "clean", "adversarial", "ratio", "checks" * checked]]
    for outcome in outcomes:
        for step, eps in enumerate(outcome.eps):
            clean, adversarial, ratio, _ = outcome.metrics(step).values()
            figures = _shown(clean, ".1%"), _shown(adversarial, ".1%"), _shown(ratio, ".3f")
            checks = verdict(outcome.findings[step]) * checked
            rows.append([outcome.attack, format_eps(eps), str(len(outcome.clean)), *figures, checks])
    return aligned(rows)


def rule_lines(rules: RuleUse) -> list[str]:
    lines = []
    each = f", {rules.rules_per_image:.1f} for each image" if rules.rules_per_image else ""
    lines.append(
        f"{rules.effective_rules:.1f} effective rules{each}; freezing the firing changes "
        f"{rules.frozen_changes:.1%} of the answers and leaves {rules.frozen_accuracy:.1%} correct."
    )
    if rules.collapsed:
        lines.append("The head has collapsed to a linear one: its rules make no difference.")
    return lines


def radius_line(radii: Radii, trusted: bool) -> str:
    median = median_radius(radii)
    doubt = "" if trusted else " Unreliable: other attacks found much smaller ones, or the search found none."
    figure = f"{_shown(median, '.3g')} ({_shown(255 * median, '.2f')}/255)"
    return f"Median breaking radius {figure}, over the {(radii > 0).sum()} correct ones of {len(radii)} images.{doubt}"
