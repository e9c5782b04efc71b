"""A search for the nearest misclassified image.

A candidate is clip(image + radius × direction). Each step turns the direction along the gradient and moves the radius
to where the margin, taken as linear, is zero. Wrong classes compete in rounds, and only the nearest go on.
"""

import math
from dataclasses import dataclass, fields

import torch
from torch import Tensor, nn

from adv_anfis.attacks.base import distance
from adv_anfis.config.attacks import Norm
from adv_anfis.search.goals import Goal, Score, score_logits, split_scores
from adv_anfis.search.network import Network

# Wrong classes kept, steps, and the first and last step size of each round
ROUNDS = ((9, 3, 1.0, 0.5), (3, 12, 0.6, 0.15), (1, 70, 0.4, 0.01))
OVERSHOOT = 1.002
SMALLEST_RADIUS = 1e-7


class _Targeted(Goal):
    def score(self, head: nn.Module, features: Tensor, labels: Tensor) -> Score:
        logits = head(features)
        own, target = logits.gather(1, labels).unbind(1)
        return score_logits(logits, labels[:, 0])._replace(loss=target - own)


TARGETED = _Targeted()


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

    def take(self, rows: Tensor) -> "_Rays":
        return _Rays(*(getattr(self, field.name)[rows] for field in fields(self)))


def _each(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1)


def _steepest(gradient: Tensor, norm: Norm) -> Tensor:
    return gradient.sign() if norm == "Linf" else gradient / _each(distance(gradient, norm).clamp(min=1e-30))


def _step(network: Network, rays: _Rays, norm: Norm, size: float) -> None:
    unclipped = rays.images + _each(rays.radius) * rays.direction
    points = unclipped.clamp(0, 1)
    margin, lead, gradient = network.gradient(TARGETED, points, rays.labels)
    gradient = gradient.nan_to_num(0, 0, 0)
    reached = distance(points - rays.images, norm)
    better = (margin < 0) & (reached < rays.reached)
    rays.nearest = torch.where(_each(better), points, rays.nearest)
    rays.reached = torch.where(better, reached, rays.reached)

    first = not rays.radius.any()
    turned = rays.direction + size * _steepest(gradient, norm)
    turned = turned.clamp(-1, 1) if norm == "Linf" else _steepest(turned, norm)
    # Pixels that are held at 0 or 1 do not move with the radius.
    moving = torch.where(unclipped == points, rays.direction, 0)
    if first:
        moving = torch.where(torch.where(turned > 0, points < 1, points > 0), turned, 0)
    slope = (gradient * moving).sum((1, 2, 3)).clamp(min=1e-30)
    crossing = (rays.radius - lead / slope).nan_to_num(math.inf)
    if not first:
        crossing = crossing.clamp(rays.radius / 2, rays.radius * 2)
        # A clipped ray is shorter than its radius.
        rays.estimate = crossing * reached / rays.radius
        crossing = crossing.clamp(rays.radius / (1 + size), rays.radius * (1 + size))
    widest = 1 if norm == "Linf" else points[0].numel()
    rays.direction, rays.radius = turned, (crossing * OVERSHOOT).clamp(SMALLEST_RADIUS, widest)


def search_nearest(network: Network, images: Tensor, labels: Tensor, norm: Norm) -> Tensor:
    """A point at or near the closest decision boundary, for each correctly classified image."""
    count, wrong = len(images), split_scores(network(images), labels)[1]
    targets = wrong.topk(min(ROUNDS[0][0], wrong.shape[1] - 1)).indices
    repeated = images.repeat_interleave(targets.shape[1], 0)
    pairs = torch.stack([labels.repeat_interleave(targets.shape[1]), targets.flatten()], 1)
    zeros = images.new_zeros(len(pairs))
    rays = _Rays(repeated, pairs, torch.zeros_like(repeated), zeros, zeros, repeated, zeros + math.inf)
    for kept, steps, first_size, last_size in ROUNDS:
        promise = torch.minimum(rays.estimate, rays.reached).view(count, -1)
        starts = torch.arange(count, device=images.device)[:, None] * promise.shape[1]
        rays = rays.take((starts + promise.argsort(dim=1, stable=True)[:, :kept]).flatten())
        for step in range(steps):
            share = 0.5 + 0.5 * math.cos(math.pi * step / (steps - 1))
            _step(network, rays, norm, last_size + share * (first_size - last_size))
    last = (rays.images + _each(rays.radius) * rays.direction).clamp(0, 1)
    return torch.where(_each(rays.reached.isfinite()), rays.nearest, last)
