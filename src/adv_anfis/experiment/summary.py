"""A finished cell, as text."""

import math
from collections.abc import Sequence
from dataclasses import replace

from adv_anfis.experiment.stored_work import StoredWork
from adv_anfis.results.curves import median_radius
from adv_anfis.results.evidence import Evidence
from adv_anfis.results.outcomes import NORMALIZED_WARNING, Outcome, format_eps, verdict
from adv_anfis.results.records import CURVE, RunRecord


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def _shown(value: float, style: str) -> str:
    return "undefined" if math.isnan(value) else format(value, style)


def _table(outcomes: Sequence[Outcome], checked: bool) -> list[str]:
    rows = [["attack", "ε", "images", "clean", "adversarial", "ratio", "checks" * checked]]
    for outcome in outcomes:
        for step, eps in enumerate(outcome.eps):
            clean, adversarial, ratio, _ = outcome.metrics(step).values()
            figures = _shown(clean, ".1%"), _shown(adversarial, ".1%"), _shown(ratio, ".3f")
            checks = verdict(outcome.findings[step]) * checked
            rows.append([outcome.attack, format_eps(eps), str(len(outcome.clean)), *figures, checks])
    return aligned(rows)


def _model_lines(record: RunRecord) -> list[str]:
    lines = [f"Test accuracy {record.test_accuracy:.1%} on {record.data.sizes['test']:,} images."]
    if rules := record.test_rules:
        each = f", {rules.rules_per_image:.1f} for each image" if rules.rules_per_image else ""
        lines.append(
            f"{rules.effective_rules:.1f} effective rules{each}; freezing the firing changes "
            f"{rules.frozen_changes:.1%} of the answers and leaves {rules.frozen_accuracy:.1%} correct."
        )
        if rules.collapsed:
            lines.append("The head has collapsed to a linear one: its rules make no difference.")
    return [*lines, *record.warnings, *record.data.notes]


def _imbalance_lines(outcome: Outcome, classes: Sequence[str]) -> list[str]:
    if not outcome.is_imbalanced:
        return []
    lines = []
    for step in filter(outcome.is_defined, range(len(outcome.eps))):
        clean, attacked, weakest, accuracy = outcome.balanced_metrics(step, classes).values()
        lines.append(
            f"Balanced accuracy {clean:.1%}, under {outcome.attack} at {format_eps(outcome.eps[step])} "
            f"{attacked:.1%}; weakest class '{weakest}' at {accuracy:.1%}."
        )
    return lines


def _curve_line(evidence: Evidence) -> str:
    radii, trusted = evidence.radii, evidence.trusts_radii
    median = median_radius(radii)
    doubt = "" if trusted else " Unreliable: other attacks found much smaller ones, or the search found none."
    figure = f"{_shown(median, '.3g')} ({_shown(255 * median, '.2f')}/255)"
    return f"Median breaking radius {figure}, over the {(radii > 0).sum()} correct ones of {len(radii)} images.{doubt}"


def describe(work: StoredWork) -> str:
    assert work.record is not None
    stored = work.outcomes()
    attacks = [each for each in stored if each.record.key.name != CURVE]
    evidence, is_pixel = Evidence.of([each.outcome for each in stored]), work.cell.settings.protocol == "pixel"
    outcomes = evidence.with_worst if is_pixel else list(evidence.outcomes)
    for position, each in enumerate(attacks):
        if source := each.record.key.source:
            outcomes[position] = replace(outcomes[position], attack=f"from {source.partition('/')[2]}")
    lines = _model_lines(work.record)
    if outcomes:
        lines += [*_table(outcomes, is_pixel), *_imbalance_lines(outcomes[-1], work.record.data.classes)]
    if evidence.curve:
        lines.append(_curve_line(evidence))
    if not is_pixel:
        lines.append(f"{NORMALIZED_WARNING} Accuracy under the clamp alone: {attacks[0].record.clamp_accuracy:.1%}.")
    for name in work.cell.settings.attack.keys() - {each.outcome.attack for each in attacks}:
        reason = "there is no other run to transfer from" if name in work.request.attacks else "the head has no rules"
        lines.append(f"{name} was left out: {reason}.")
    if work.cell.settings.eval.export and is_pixel:
        lines.append(f"Adversarial examples: {work.cell.folder.path / 'examples'}")
    return "\n".join(f"  {line}" for line in [*lines, f"Run: {work.cell.folder.path}"])
