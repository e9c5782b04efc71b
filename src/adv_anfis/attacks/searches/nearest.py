"""A search for the nearest misclassified image.

A candidate is clip(image + radius × direction). Each step turns the direction along the gradient and moves the radius
to where the margin, taken as linear, is zero. Wrong classes compete in rounds, and only the nearest go on.
"""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

import torch
from torch import Tensor

from adv_anfis.accelerate.goals import TOWARD, split_scores
from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.searches.base import Ball, Candidates
from adv_anfis.config.norms import Norm, per_image


class Round(NamedTuple):
    # Wrong classes kept for each image
    targets: int
    steps: int
    first_size: float
    last_size: float


@dataclass(frozen=True)
class Nearest:
    """As a search, it gives a point at or near the closest decision boundary of each correctly classified image."""

    # The first radius, as a share of the nearest linear estimate
    start: float
    # How fast the radius may grow, for a step of size 1
    growth: float
    # Steps of the first round before which every direction is drawn anew
    restarts: tuple[int, ...]
    # A factor on the steps of every round
    effort: float = 1

    def __call__(self, network: Network, images: Tensor, labels: Tensor, ball: Ball, seed: int) -> Candidates:
        return Candidates(_search(network, images, labels, ball.norm, self))


ROUNDS = (Round(9, 30, 2.0, 0.2), Round(3, 30, 1.5, 0.1), Round(1, 60, 1.0, 0.01))
# How much nearer than the true boundary half precision may have put a point
HALF_PRECISION_DOUBT = 1.03
# A step of size 1 looks this much nearer than the nearest point so far.
SHRINK = 0.05
OVERSHOOT = 1.002
SMALLEST_RADIUS = 1e-7


@dataclass
class _Rays:
    """One for each image and wrong class."""

    images: Tensor
    labels: Tensor
    direction: Tensor
    radius: Tensor
    # The nearest boundary that this ray is reckoned to have found
    estimate: Tensor
    # The nearest point seen to be misclassified, and its distance
    nearest: Tensor
    reached: Tensor

    def take(self, rows: Tensor) -> _Rays:
        return _Rays(*(getattr(self, field.name)[rows] for field in fields(self)))


def _least_of_image(values: Tensor, images: int) -> Tensor:
    return values.view(images, -1).amin(1).repeat_interleave(len(values) // images)


def _step(network: Network, rays: _Rays, norm: Norm, size: float, count: int, manner: Nearest, first: bool) -> None:
    unclipped = rays.images + per_image(rays.radius) * rays.direction
    points = unclipped.clamp(0, 1)
    margin, lead, gradient = network.gradient(TOWARD, points, rays.labels)
    gradient = gradient.nan_to_num(0, 0, 0)
    reached = norm.length(points - rays.images)
    better = (margin < 0) & (reached < rays.reached)
    rays.nearest = torch.where(per_image(better), points, rays.nearest)
    rays.reached = torch.where(better, reached, rays.reached)

    turned = rays.direction + size * norm.steepest(gradient)
    turned = norm.cut(turned, 1) if norm.is_per_pixel else norm.steepest(turned)
    # Pixels that are held at 0 or 1 do not move with the radius.
    moving = torch.where(unclipped == points, rays.direction, 0)
    if first:
        moving = torch.where(torch.where(turned > 0, points < 1, points > 0), turned, 0)
    slope = (gradient * moving).sum((1, 2, 3)).clamp(min=1e-30)
    crossing = (rays.radius - lead / slope).nan_to_num(math.inf)
    if first:
        crossing = manner.start * _least_of_image(crossing, count).clamp(max=0.3 * norm.length(turned.sign()))
    else:
        crossing = crossing.clamp(rays.radius / 2, rays.radius * 2)
        # A clipped ray is shorter than its radius.
        rays.estimate = crossing * reached / rays.radius
        crossing = crossing.clamp(rays.radius / (1 + size), rays.radius * (1 + manner.growth * size))
        # There is nothing to gain beyond the image's nearest point so far, whichever ray found it.
        to_beat = _least_of_image(rays.reached, count)
        crossing = torch.fmin(crossing, rays.radius * to_beat / reached * (1 - SHRINK * size))
    widest = norm.widest(points[0].numel()) ** 2
    rays.direction, rays.radius = turned, (crossing * OVERSHOOT).clamp(SMALLEST_RADIUS, widest)


def _most_promising(rays: _Rays, count: int, kept: int) -> _Rays:
    """This many rays of each image. The first inherits the image's nearest point, whichever ray found it."""
    promise = torch.minimum(rays.estimate, rays.reached).view(count, -1)
    starts = torch.arange(count, device=promise.device)[:, None] * promise.shape[1]
    chosen = starts + promise.argsort(dim=1, stable=True)[:, :kept]
    holders = (starts + rays.reached.view(count, -1).argmin(1, keepdim=True)).flatten()
    best = rays.take(chosen.flatten())
    best.nearest[:: chosen.shape[1]], best.reached[:: chosen.shape[1]] = rays.nearest[holders], rays.reached[holders]
    return best


def _search(network: Network, images: Tensor, labels: Tensor, norm: Norm, manner: Nearest) -> Tensor:
    count, wrong = len(images), split_scores(network(images), labels)[1]
    targets = wrong.topk(min(ROUNDS[0].targets, wrong.shape[1] - 1)).indices
    repeated = images.repeat_interleave(targets.shape[1], 0)
    pairs = torch.stack([labels.repeat_interleave(targets.shape[1]), targets.flatten()], 1)
    zeros = images.new_zeros(len(pairs))
    rays = _Rays(repeated, pairs, torch.zeros_like(repeated), zeros, zeros, repeated, zeros + math.inf)
    for number, (kept, usual_steps, first_size, last_size) in enumerate(ROUNDS):
        rays, steps = _most_promising(rays, count, kept), round(manner.effort * usual_steps)
        if kept == 1 and network is not network.exact:
            network, rays.reached = network.exact, HALF_PRECISION_DOUBT * rays.reached
        for step in range(steps):
            if number == 0 and step in manner.restarts:
                rays.direction = norm.steepest(torch.randn_like(rays.direction))
            share = 0.5 + 0.5 * math.cos(math.pi * step / (steps - 1))
            size = last_size + share * (first_size - last_size)
            _step(network, rays, norm, size, count, manner, first=number == step == 0)
    last = (rays.images + per_image(rays.radius) * rays.direction).clamp(0, 1)
    return torch.where(per_image(rays.reached.isfinite()), rays.nearest, last)
