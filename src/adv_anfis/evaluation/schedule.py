"""The schedule: only correctly classified images are attacked, ε ascends, and a broken image stays broken."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from adv_anfis.accelerate.goals import MISCLASSIFY
from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.base import Attack, Plan, Stage, Subject
from adv_anfis.attacks.searches.base import Ball
from adv_anfis.evaluation.checks import Checks, gradient_faults, symptom_findings
from adv_anfis.evaluation.examples import Examples
from adv_anfis.evaluation.judge import Judge
from adv_anfis.evaluation.target import Target, batch_size
from adv_anfis.results.outcomes import NOTES, Outcome, format_eps
from adv_anfis.support.progress import log, progress_bar

AUDIT_SHARE, SMALLEST_AUDIT, LARGEST_AUDIT = 0.02, 4, 64
# A second random start alone breaks a few survivors; more than this share means that half precision was too weak.
SEED_NOISE = 0.15


class Schedule:
    """One attack's progress over the images. Call `advance` with each ε in ascending order."""

    def __init__(self, target: Target, plan: Plan, stream: str, collect: Examples, bar: tqdm[Any]) -> None:
        self.target, self.plan, self.stream, self.collect, self.bar = target, plan, stream, collect, bar
        judged = plan.judged_through(target.copies.original) if plan.judged_through else target.copies.original
        self.judge = Judge(judged, target.images, target.seed, plan.goal or MISCLASSIFY)
        self.standing, self.has_met_nan = target.clean[0].clone(), target.clean[1].isnan().any()
        self.symptoms: dict[str, Tensor] = {}
        self.trusts_half, self.is_audited = True, False

    def advance(self, ball: Ball) -> None:
        self.symptoms = defaultdict(lambda: torch.zeros_like(self.standing))
        if ball.eps == 0:
            return
        for number, stage in enumerate(self.plan.stages):
            self._run_stage(stage, self.standing.nonzero()[:, 0], ball, number)

    def _run_stage(self, stage: Stage, rows: Tensor, ball: Ball, key: object) -> None:
        if not len(rows):
            return
        copies = self.target.copies
        network = self.target.chunks.retrying(lambda: copies.fast if stage.half and self.trusts_half else copies.exact)
        rejected = self._search(stage, network, rows, ball, key)
        if network is copies.exact:
            return
        self._search(stage, copies.exact, rejected, ball, (key, "rejected"))
        survivors = rows[self.standing[rows]]
        if stage.audited and not self.is_audited and len(survivors):
            self.is_audited = True
            count = min(LARGEST_AUDIT, max(SMALLEST_AUDIT, round(AUDIT_SHARE * len(survivors))))
            sample = survivors[:: max(1, len(survivors) // count)][:count]
            self._search(stage, copies.exact, sample, ball, (key, "audit"))
            if int((~self.standing[sample]).sum()) > max(1, SEED_NOISE * len(sample)):
                log.info("  The half-precision search may have missed examples; going on in float32.")
                self.trusts_half = False
                self._search(stage, copies.exact, rows[self.standing[rows]], ball, (key, "float32"))

    def _search(self, stage: Stage, network: Network, rows: Tensor, ball: Ball, key: object) -> Tensor:
        """Returns the rows that deserve another search in float32."""
        doubtful, viewed = [rows[:0]], stage.view(network)
        self.bar.total = (self.bar.total or 0) + len(rows)
        for number, batch in enumerate(rows.split(batch_size(self.target.images, stage.batch_scale))):
            if not len(batch):
                continue
            verdict = self.judge.attempt(stage.search, viewed, batch, ball, self.stream, ball.eps, (key, number))
            found = verdict.found
            self.standing[batch] = ~verdict.broken
            self.has_met_nan |= verdict.margin.isnan().any()
            self.collect(batch[verdict.broken], verdict.examples[verdict.broken], ball.eps)
            for name, flags in found.symptoms.items():
                self.symptoms[name][batch] = flags
            if found.claimed is not None:
                unsure = torch.stack([found.claimed, *gradient_faults(found.symptoms).values()]).any(0)
                doubtful.append(batch[unsure & ~verdict.broken])
            self.bar.update(len(batch))
        return torch.cat(doubtful)


def run_attack(target: Target, attack: Attack, subject: Subject, start: Outcome, collect: Examples) -> Outcome:
    """One attack over its ε list with its validity checks, on the images that `start` has standing."""
    plan, is_counted = target.chunks.retrying(lambda: attack.plan(subject)), attack.traits.role != "other"
    # The other findings about the model mean only that its gradient cannot be trusted.
    always = [finding for finding in target.findings if start.can_be_masked or finding in NOTES]
    survived, findings = [], []
    with progress_bar(start.attack, 0, "image") as bar:
        schedule = Schedule(target, plan, attack.stream, collect, bar)
        checks, standing = Checks(schedule.judge, target.copies), schedule.standing
        for eps, left in zip(start.eps, start.survived, strict=True):
            bar.set_description(f"{start.attack} at ε = {format_eps(eps)}")
            standing &= torch.from_numpy(left).to(standing.device)
            attacked = standing.clone()
            schedule.advance(ball := Ball(subject.norm, eps))
            survived.append(standing.cpu().numpy().copy())
            found = [*always, *plan.findings * bool(eps), *["non_finite_logits"] * bool(schedule.has_met_nan)]
            if eps and not attack.traits.closes:
                symptoms = schedule.symptoms if is_counted else gradient_faults(schedule.symptoms)
                found += symptom_findings(symptoms, attacked, standing)
            if eps and is_counted:
                found += checks.noise(standing, ball)
            if eps and start.can_be_masked:
                found += checks.second_opinion(standing, ball)
            findings.append(tuple(found))
    unbounded = checks.unbounded(standing, subject.norm) if start.eps[-1] and start.can_be_masked else []
    radius = schedule.judge.radius.numpy() if is_counted else None
    outcome = replace(start, survived=np.stack(survived), findings=tuple(findings), radius=radius)
    return outcome.with_findings([unbounded * bool(eps) for eps in start.eps])
