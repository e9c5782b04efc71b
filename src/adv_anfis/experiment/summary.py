"""A finished cell, as text."""

from collections.abc import Sequence
from dataclasses import replace

from adv_anfis.experiment.stored_work import StoredWork
from adv_anfis.results.evidence import Evidence
from adv_anfis.results.outcomes import NORMALIZED_WARNING, Outcome, format_eps
from adv_anfis.results.records import CURVE, RunRecord
from adv_anfis.results.text import radius_line, rule_lines, table_lines


def _model_lines(record: RunRecord) -> list[str]:
    lines = [f"Test accuracy {record.test_accuracy:.1%} on {record.data.sizes['test']:,} images."]
    if rules := record.test_rules:
        lines += rule_lines(rules)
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
        lines += [*table_lines(outcomes, is_pixel), *_imbalance_lines(outcomes[-1], work.record.data.classes)]
    if evidence.curve:
        lines.append(radius_line(evidence.radii, evidence.trusts_radii))
    if not is_pixel:
        lines.append(f"{NORMALIZED_WARNING} Accuracy under the clamp alone: {attacks[0].record.clamp_accuracy:.1%}.")
    for name in work.cell.settings.attack.keys() - {each.outcome.attack for each in attacks}:
        reason = "there is no other run to transfer from" if name in work.request.attacks else "the head has no rules"
        lines.append(f"{name} was left out: {reason}.")
    if work.cell.settings.eval.export and is_pixel:
        lines.append(f"Adversarial examples: {work.cell.folder.path / 'examples'}")
    return "\n".join(f"  {line}" for line in [*lines, f"Run: {work.cell.folder.path}"])
