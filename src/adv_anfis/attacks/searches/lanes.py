"""A lane is an image, a wrong class or none, and a point in the image's ball. Gradient steps move it."""

import math
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import torch
from torch import Tensor

from adv_anfis.accelerate.goals import Goal
from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.searches.base import Ball
from adv_anfis.config.norms import per_image

MOMENTUM = 0.6
# Looking for broken images makes Python wait for a GPU.
STEPS_BETWEEN_LOOKS = 4


class Way(NamedTuple):
    """Where a lane's gradients come from."""

    network: Network
    goal: Goal
    # Whether the network's margins are the model's own
    is_faithful: bool = True
    # Whether it is followed to the end and toward each class, or only as a start
    lasts: bool = True


@dataclass(frozen=True)
class Lanes:
    rows: Tensor
    # The image's label and the class aimed at; its own label again aims at any other
    classes: Tensor
    ways: Tensor
    points: Tensor
    margins: Tensor

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Tensor | slice) -> Lanes:
        return Lanes(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def on_way(self, number: int) -> Lanes:
        return replace(self, ways=torch.full_like(self.ways, number))

    def toward(self, targets: Tensor) -> Lanes:
        return replace(self, classes=torch.stack([self.classes[:, 0], targets], 1))

    def best_of_each_image(self) -> Lanes:
        by_margin = self.margins.argsort(stable=True)
        rows, by_row = self.rows[by_margin].sort(stable=True)
        return self[by_margin[by_row[rows.diff(prepend=rows[:1] - 1) > 0]]]

    def split(self, size: int) -> list[Lanes]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    @staticmethod
    def joined(*parts: Lanes) -> Lanes:
        return Lanes(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(Lanes)))


def climb(way: Way, lanes: Lanes, images: Tensor, ball: Ball, steps: int, first_size: float) -> Lanes:
    """Each lane's best point in momentum steps that shrink on a cosine. An image's lanes stop once one breaks it."""
    network, best, least = way.network, lanes.points.clone(), torch.full_like(lanes.margins, torch.inf)
    active = torch.arange(len(lanes), device=images.device)
    points, origins, velocity = lanes.points, images[lanes.rows], torch.zeros_like(lanes.points)
    for step in range(steps + 1):
        margin, _, gradient = network.gradient(way.goal, points, lanes.classes[active])
        # Among noisy margins the lowest is merely the luckiest, so a randomised model keeps its latest point.
        margin = margin.nan_to_num(-torch.inf)
        better = (margin < least[active]) | network.is_random
        best[active] = torch.where(per_image(better), points, best[active])
        least[active] = torch.where(better, margin, least[active])
        if step == steps:
            break
        gradient = gradient.nan_to_num(0, 0, 0)
        gradient /= per_image(gradient.abs().mean((1, 2, 3)).clamp(min=1e-30))
        velocity = gradient.add_(velocity, alpha=MOMENTUM)
        size = ball.eps * first_size * (0.51 + 0.49 * math.cos(math.pi * step / steps))
        change = (points - origins).add_(ball.norm.steepest(velocity), alpha=size)
        points = ball.norm.cut(change, ball.eps).add_(origins).clamp_(0, 1)
        if way.is_faithful and step % STEPS_BETWEEN_LOOKS == 1:
            breaks = least.new_zeros(len(images)).index_add_(0, lanes.rows, (least < -network.slack).float())
            if not len(going := (breaks[lanes.rows[active]] == 0).nonzero()[:, 0]):
                break
            if len(going) < len(active):
                active, points, origins, velocity = (each[going] for each in (active, points, origins, velocity))
    return replace(lanes, points=best, margins=least)
