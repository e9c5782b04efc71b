"""What follows from several attacks on the same images: the worst case, and which attack beat which."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adv_anfis.results.outcomes import GRADIENT_FAILURES, Flags, Outcome

BLIND_ATTACKS = {"square": "beaten_by_square", "transfer": "beaten_by_transfer"}
# Attacks that do not lean on the model's plain gradient
THOROUGH_ATTACKS = ("strong", "escalation")


def _beats(other: Flags, pgd: Flags) -> bool:
    """By more than a point, and more than chance: McNemar's test on the images where the two disagree."""
    wins, losses = int((pgd & ~other).sum()), int((other & ~pgd).sum())
    return wins - losses > max(0.01 * len(pgd), 2.33 * math.sqrt(wins + losses))


def with_comparisons(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The same outcomes, with PGD marked wherever an attack without its gradients does better."""

    def lost_to(pgd: Outcome, step: int) -> list[str]:
        return [
            BLIND_ATTACKS[other.attack]
            for other in outcomes
            if other.attack in BLIND_ATTACKS
            and pgd.eps[step] in other.eps
            and _beats(other.survived[other.eps.index(pgd.eps[step])], pgd.survived[step])
        ]

    return [
        outcome.with_findings([lost_to(outcome, step) for step in range(len(outcome.eps))])
        if outcome.attack == "pgd"
        else outcome
        for outcome in outcomes
    ]


def worst_case(outcomes: Sequence[Outcome]) -> Outcome | None:
    """For each image, the worst that any attack did at this ε or a smaller one."""
    counted = [outcome for outcome in outcomes if outcome.role != "other"]
    if not counted:
        return None
    radii = sorted({eps for outcome in counted for eps in outcome.eps})
    standing, survived, findings = counted[0].clean, [], []
    for eps in radii:
        here = [(outcome, outcome.eps.index(eps)) for outcome in counted if eps in outcome.eps]
        standing = np.all([standing, *(outcome.survived[step] for outcome, step in here)], axis=0)
        found = dict.fromkeys(finding for outcome, step in here for finding in outcome.findings[step])
        if any(outcome.is_defined(step) for outcome, step in here):
            found.pop("non_finite_gradient", None)
        if not standing.any() or any(outcome.attack in THOROUGH_ATTACKS for outcome, _ in here):
            found = {finding: None for finding in found if finding in ("randomized", "non_finite_logits")}
        survived.append(standing)
        findings.append(tuple(found))
    return replace(
        counted[0],
        attack="worst",
        role="standard",
        eps=tuple(radii),
        survived=np.stack(survived),
        findings=tuple(findings),
        examples={},
    )


def needs_escalation(outcomes: Sequence[Outcome]) -> bool:
    """Whether the gradient attack failed at an ε where images are still standing."""
    compared = with_comparisons(outcomes)
    worst = worst_case(compared)
    if worst is None or any(outcome.attack in THOROUGH_ATTACKS for outcome in outcomes):
        return False
    return any(
        eps and GRADIENT_FAILURES & set(findings) and worst.survived[worst.eps.index(eps)].any()
        for outcome in compared
        if outcome.attack == "pgd" and "short_budget" not in outcome.findings[-1]
        for eps, findings in zip(outcome.eps, outcome.findings, strict=True)
    )


def with_worst(outcomes: Sequence[Outcome]) -> list[Outcome]:
    compared = with_comparisons(outcomes)
    worst = worst_case(compared)
    return [*compared, worst] if worst else compared
