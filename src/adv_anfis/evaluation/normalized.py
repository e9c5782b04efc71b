"""The `normalized` protocol: torchattacks gets normalised images, clamps them to [0, 1], and is scored as it comes.

This reproduces the paper's tables. It does not measure robustness: the clamp alone destroys much of each image.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from adv_anfis.accelerate.goals import CrossEntropy
from adv_anfis.attacks.base import Ball, Search
from adv_anfis.attacks.pgd import Pgd
from adv_anfis.attacks.square import Square
from adv_anfis.config.attacks import AttackSettings, PgdSettings, SquareSettings
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target, batch_size
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.scopes import seeded
from adv_anfis.results.outcomes import Outcome
from adv_anfis.support.progress import progress_bar


class NormalizedTarget(Target):
    """The model without its first layer, and the images with it."""

    def __init__(self, model: Classifier, images: Images, seed: int) -> None:
        bare = Classifier(nn.Identity(), model.backbone, model.head).eval()
        super().__init__(bare, replace(images, preprocess=model.normalize), seed)

    @cached_property
    def clamp_accuracy(self) -> float:
        batches = self.images.batches(batch_size(self.images))
        correct = sum(int(self.judge.score(part.pixels().clamp(0, 1), part.labels)[0].sum()) for part in batches)
        return correct / len(self.images)


def _survivors(target: Target, search: Search, rows: Tensor, ball: Ball, key: object) -> Tensor:
    batch = target.images.take(rows)

    def attempt() -> Tensor:
        with seeded(target.seed, "normalized", ball.eps, key) as seed:
            return search(target.copies.fast, batch.pixels(), batch.labels, ball, seed).images

    return target.judge.score(target.chunks.retrying(attempt), batch.labels)[0]


def run_normalized(target: NormalizedTarget, name: str, settings: AttackSettings, radii: Sequence[float]) -> Outcome:
    correct = target.clean[0]
    search: Search
    if isinstance(settings, PgdSettings):
        assert settings.steps is not None
        search = Pgd(settings.steps, settings.alpha_divisor, settings.random_start, CrossEntropy(), last_iterate=True)
        rows, size = torch.arange(len(correct), device=correct.device), batch_size(target.images, 0.5)
    else:
        assert isinstance(settings, SquareSettings)
        # Square itself hands back a misclassified image untouched.
        search, rows, size = Square(settings), correct.nonzero()[:, 0], batch_size(target.images)
    survived = torch.zeros(len(radii), len(correct), dtype=torch.bool, device=correct.device)
    with progress_bar(name, len(radii) * len(rows), "image") as bar:
        for step, eps in enumerate(radii):
            for number, batch in enumerate(rows.split(size) if len(rows) else []):
                survived[step, batch] = _survivors(target, search, batch, Ball("Linf", eps), (settings.kind, number))
                bar.update(len(batch))
    labels = np.asarray(target.images.labels.cpu())
    return Outcome(
        name, "standard", tuple(radii), labels, correct.cpu().numpy(), survived.cpu().numpy(), ((),) * len(radii)
    )
