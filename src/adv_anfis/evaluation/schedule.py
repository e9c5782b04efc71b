"""The schedule: only correctly classified images are attacked, ε ascends, and a broken image stays broken."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.base import Ball, Candidates
from adv_anfis.evaluation.checks import gradient_faults
from adv_anfis.evaluation.stages import Attack, Stage
from adv_anfis.evaluation.target import Target, Verdict, batch_size
from adv_anfis.models.scopes import seeded
from adv_anfis.support.progress import log

# Given the rows just broken, their adversarial examples, and ε
Collector = Callable[[Tensor, Tensor, float], None]

AUDIT_SHARE, SMALLEST_AUDIT, LARGEST_AUDIT = 0.02, 4, 64
# A second random start alone breaks a few survivors; more than this share means that half precision was too weak.
SEED_NOISE = 0.15
TRIAGE_SLICES, SMALLEST_SLICE = 4, 16
# An image is a near miss if this share of its clean margin is left.
NEAR_MISS = 0.03


class Schedule:
    """One attack's progress over the images. Call `advance` with each ε in ascending order."""

    def __init__(self, target: Target, attack: Attack, stream: str, collect: Collector, bar: tqdm[Any]) -> None:
        self.target, self.attack, self.stream, self.collect, self.bar = target, attack, stream, collect, bar
        self.standing, self.margin = (tensor.clone() for tensor in target.clean)
        self.symptoms: dict[str, Tensor] = {}
        self.trusts_half, self.is_audited = True, False

    def advance(self, ball: Ball) -> None:
        self.symptoms = defaultdict(lambda: torch.zeros_like(self.standing))
        if ball.eps == 0:
            return
        for number, stage in enumerate(self.attack.stages):
            rows = self.standing.nonzero()[:, 0]
            if stage.near_misses:
                rows = rows[self.margin[rows] < NEAR_MISS * self.target.clean[1][rows]]
            if not stage.triaged:
                self._run_stage(stage, rows, ball, number)
                continue
            nearest_first = rows[self.margin[rows].argsort(stable=True)]
            for part, chosen in enumerate(nearest_first.split(max(SMALLEST_SLICE, -(-len(rows) // TRIAGE_SLICES)))):
                self._run_stage(stage, chosen, ball, (number, part))
                if self.standing[chosen].all():
                    break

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
            found, verdict = self._attack_batch(stage, viewed, batch, ball, (key, number))
            self.standing[batch] = ~verdict.broken
            self.margin[batch] = torch.minimum(self.margin[batch], verdict.margin)
            self.collect(batch[verdict.broken], verdict.examples[verdict.broken], ball.eps)
            for name, flags in found.symptoms.items():
                self.symptoms[name][batch] = flags
            if found.claimed is not None:
                unsure = torch.stack([found.claimed, *gradient_faults(found.symptoms).values()]).any(0)
                doubtful.append(batch[unsure & ~verdict.broken])
            self.bar.update(len(batch))
        return torch.cat(doubtful)

    def _attack_batch(
        self, stage: Stage, network: Network, rows: Tensor, ball: Ball, key: object
    ) -> tuple[Candidates, Verdict]:
        batch, goal, judge = self.target.images.take(rows), self.attack.goal, self.attack.judge

        def attempt() -> tuple[Candidates, Verdict]:
            pixels = batch.pixels()
            with seeded(self.target.seed, self.stream, ball.eps, key) as seed:
                labels = judge.network.annotate(goal, pixels, batch.labels)
                found = stage.search(network, pixels, labels, ball, seed)
            return found, judge(found.images, pixels, labels, ball, goal)

        return self.target.chunks.retrying(attempt)
