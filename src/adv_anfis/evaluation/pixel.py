"""The `pixel` protocol: one attack over its ε list, with its validity checks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from adv_anfis.attacks.base import Ball
from adv_anfis.config.attacks import AttackSettings, Norm, PgdSettings, SuiteSettings
from adv_anfis.evaluation.checks import (
    gradient_faults,
    noise_findings,
    second_opinion_findings,
    symptom_findings,
    unbounded_findings,
)
from adv_anfis.evaluation.curve import breaking_radii
from adv_anfis.evaluation.schedule import Collector, Schedule
from adv_anfis.evaluation.stages import build_attack
from adv_anfis.evaluation.target import Target
from adv_anfis.results.outcomes import Flags, Outcome, format_eps
from adv_anfis.support.progress import progress_bar

STRONG = SuiteSettings(kind="strong")


def _ignore(rows: Tensor, examples: Tensor, eps: float) -> None:
    pass


def run_attack(
    target: Target,
    name: str,
    settings: AttackSettings,
    radii: Sequence[float],
    norm: Norm,
    collect: Collector = _ignore,
    source: Target | None = None,
    among: Flags | None = None,
) -> Outcome:
    """`among`, for each ε, limits the attack to images that have survived others."""
    attack = build_attack(settings, target, norm, source)
    is_pgd = isinstance(settings, PgdSettings)
    # The other findings about the model mean only that plain PGD cannot be trusted on it.
    always = [finding for finding in target.findings if is_pgd or finding == "randomized"]
    survived, findings = [], []
    with progress_bar(name, 0, "image") as bar:
        schedule = Schedule(target, attack, getattr(settings, "kind", name), collect, bar)
        for step, eps in enumerate(radii):
            bar.set_description(f"{name} at ε = {format_eps(eps)}")
            if among is not None:
                schedule.standing &= torch.from_numpy(among[step]).to(target.images.device)
            schedule.advance(ball := Ball(norm, eps))
            survived.append(schedule.standing.cpu().numpy().copy())
            findings.append([*always, *(attack.findings if eps else ())])
            findings[-1] += ["non_finite_logits"] * bool(schedule.margin.isnan().any())
            if is_pgd:
                findings[-1] += symptom_findings(schedule.symptoms, schedule.standing)
                findings[-1] += noise_findings(target, schedule.standing, ball)
                findings[-1] += second_opinion_findings(target, schedule.standing, ball)
            elif len(attack.stages) == 1:
                findings[-1] += symptom_findings(gradient_faults(schedule.symptoms), schedule.standing)
    outcome = _outcome(target, name, settings, tuple(radii), np.stack(survived), findings)
    if not is_pgd:
        return outcome
    unbounded = unbounded_findings(target, schedule.standing, norm) if radii[-1] else []
    return outcome.with_findings([unbounded if eps else [] for eps in radii])


def _outcome(
    target: Target,
    name: str,
    settings: AttackSettings,
    radii: tuple[float, ...],
    survived: Flags,
    found: list[list[str]],
) -> Outcome:
    labels, clean = target.images.labels.cpu().numpy(), target.clean[0].cpu().numpy()
    return Outcome(name, settings.role, radii, labels, clean, survived, tuple(map(tuple, found)))


def run_curve(target: Target, norm: Norm) -> Outcome:
    labels, clean = target.images.labels.cpu().numpy(), target.clean[0].cpu().numpy()
    radius = breaking_radii(target, norm).cpu().numpy()
    return Outcome("curve", "other", (), labels, clean, np.zeros((0, len(clean)), bool), (), radius)


def run_escalation(target: Target, worst: Outcome, norm: Norm, collect: Collector = _ignore) -> Outcome:
    """`strong`, on the images that have survived everything else."""
    outcome = run_attack(target, "escalation", STRONG, worst.eps, norm, collect, among=worst.survived)
    return replace(outcome, role="extra")
