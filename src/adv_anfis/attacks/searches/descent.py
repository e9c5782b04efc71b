"""torchattacks' PGD, under a watcher that sees every iterate."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
import torchattacks
from torch import Tensor, nn

from adv_anfis.accelerate.goals import MISCLASSIFY, Goal
from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.searches.base import Ball, Candidates
from adv_anfis.config.norms import per_image

# PGD is still improving where the last tenth of its steps, kept up for half as many again, would break the image.
LATE_SHARE, EXTRAPOLATION = 0.1, 5
# Dropping the broken rows makes Python wait for a GPU.
GPU_STEPS_BETWEEN_DROPS = 8


class _AllBrokenError(Exception):
    """Ends torchattacks' loop early."""


class _GivenGradient(torch.autograd.Function):
    """Stands in for the logits, and answers the backward pass with a gradient that is already known."""

    @staticmethod
    def forward(context: Any, images: Tensor, gradient: Tensor) -> Tensor:
        context.gradient = gradient
        return images.new_zeros(len(images), 2)

    @staticmethod
    def backward(context: Any, _: Tensor) -> tuple[Tensor, None]:
        return context.gradient, None


class Watcher(nn.Module):
    """The model that PGD sees. It keeps each row's most adversarial iterate, and stops evaluating a broken row."""

    def __init__(self, network: Network, goal: Goal, images: Tensor, labels: Tensor, stop_below: float) -> None:
        super().__init__()
        self.network, self.goal, self.labels, self.stop_below = network, goal, labels, stop_below
        self.active = torch.arange(len(images), device=images.device)
        self.best, self.gradient = images.clone(), torch.zeros_like(images)
        self.margin = images.new_full([len(images)], torch.inf)
        self.margins: list[Tensor] = []
        self.zero_gradients = torch.zeros_like(self.margin)
        self.non_finite = torch.zeros_like(self.margin, dtype=torch.bool)
        # Until the next drop, a row can be active although its result is final.
        self.going = ~self.non_finite
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        rows = self.active
        iterates = images.detach() if len(rows) == len(images) else images.detach().index_select(0, rows)
        margin, _, gradient = self.network.gradient(self.goal, iterates, self.labels[rows])
        largest = gradient.abs().amax((1, 2, 3))
        going = self.going[rows]
        self.zero_gradients[rows] += going & (largest == 0)
        self.non_finite[rows] |= going & ~largest.isfinite()
        self.gradient.index_copy_(0, rows, gradient.nan_to_num_(0))
        self._note(iterates, margin)
        if images.device.type == "cpu" or len(self.margins) % GPU_STEPS_BETWEEN_DROPS == 0:
            self.active = self.going.nonzero()[:, 0]
        if not len(self.active):
            raise _AllBrokenError
        stand_in: Tensor = _GivenGradient.apply(images, self.gradient)
        return stand_in

    def see_last(self, images: Tensor) -> None:
        iterates = images[self.active]
        self._note(iterates, self.network.score(self.goal, iterates, self.labels[self.active])[1])

    def _note(self, iterates: Tensor, margin: Tensor) -> None:
        rows, margin = self.active, margin.nan_to_num(-torch.inf)
        going, least = self.going[rows], self.margin[rows]
        # Among noisy margins the lowest is merely the luckiest, so a randomised model keeps its latest iterate.
        better = going & ((margin <= least) | self.network.is_random)
        self.best.index_copy_(0, rows, torch.where(per_image(better), iterates, self.best.index_select(0, rows)))
        self.margin = self.margin.index_copy(0, rows, torch.where(better, margin, least))
        self.margins.append(self.margin)
        self.going[rows] = going & (margin >= self.stop_below)

    def symptoms(self, steps: int) -> dict[str, Tensor]:
        late = self.margins[min(len(self.margins) - 1, int(steps * (1 - LATE_SHARE)))]
        return {
            "zero_gradient": self.zero_gradients > steps / 2,
            "non_finite_gradient": self.non_finite,
            "still_improving": (self.margin < EXTRAPOLATION * (late - self.margin)) & (not self.network.is_random),
        }


@dataclass(frozen=True)
class Descent:
    steps: int
    alpha_divisor: float
    random_start: bool = True
    goal: Goal = MISCLASSIFY
    # Go on with broken rows, to make them more adversarial
    exhaustive: bool = False
    # Return what plain PGD returns
    last_iterate: bool = False

    def __call__(self, network: Network, images: Tensor, labels: Tensor, ball: Ball, seed: int) -> Candidates:
        stop_below = -torch.inf if self.exhaustive or self.last_iterate else -network.slack
        watcher = Watcher(network, self.goal, images, labels, stop_below)
        attack = getattr(torchattacks, ball.norm.pgd)(
            watcher, eps=ball.eps, alpha=ball.eps / self.alpha_divisor, steps=self.steps, random_start=self.random_start
        )
        with suppress(_AllBrokenError):
            last = attack(images, torch.zeros_like(watcher.active[:1]).expand(len(images)))
            if self.last_iterate:
                return Candidates(last)
            watcher.see_last(last)
        return Candidates(watcher.best, watcher.margin < -network.slack, watcher.symptoms(self.steps))
