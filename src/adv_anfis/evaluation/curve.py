"""Breaking radii: for each image, the smallest ε at which the judge has seen it misclassified."""

import torch
from torch import Tensor

from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.base import distance
from adv_anfis.attacks.nearest import BOLD, CAUTIOUS, Manner, search_nearest
from adv_anfis.config.attacks import Norm
from adv_anfis.evaluation.stages import RANDOM_DRAWS, smoothed
from adv_anfis.evaluation.target import Target, batch_size
from adv_anfis.models.scopes import seeded
from adv_anfis.support.progress import progress_bar

TOLERANCE = 0.004
# Multiples of a candidate's perturbation, tried in turn until one is adversarial
STRETCHES = (1.0, 1.005, 1.02, 1.1, 1.5, 2.0, 4.0, 16.0)
MOST_HALVINGS = 30


def _verified_radius(target: Target, images: Tensor, labels: Tensor, points: Tensor, norm: Norm) -> Tensor:
    """Bisection by the judge along the ray from each image through its point."""
    radius = images.new_full([len(images)], torch.inf)
    low, high = torch.zeros_like(radius), radius.clone()

    def try_scales(scales: Tensor, wanted: Tensor) -> None:
        if not len(rows := wanted.nonzero()[:, 0]):
            return
        tried = (images[rows] + scales[rows].view(-1, 1, 1, 1) * (points[rows] - images[rows])).clamp(0, 1)
        holds = target.judge.score(tried, labels[rows])[0]
        low[rows[holds]], high[rows[~holds]] = scales[rows[holds]], scales[rows[~holds]]
        radius[rows[~holds]] = distance(tried - images[rows], norm)[~holds]

    for stretch in STRETCHES:
        try_scales(torch.full_like(radius, stretch), high.isinf())
    # The search usually ends just past the boundary, and then this one trial settles it.
    try_scales(high * (1 - TOLERANCE), high.isfinite() & (low == 0))
    for _ in range(MOST_HALVINGS):
        try_scales((low + high) / 2, high.isfinite() & (high - low > 1.01 * TOLERANCE * high))
    return radius


def _radii_of_batch(target: Target, rows: Tensor, norm: Norm, number: int) -> Tensor:
    batch = target.images.take(rows)
    images, labels = batch.pixels(), batch.labels
    network = target.copies.exact
    if network.is_random:
        network = network.altered(draws=RANDOM_DRAWS // 4)

    def search(copy: Network, rows: Tensor | slice, manner: Manner) -> Tensor:
        points = search_nearest(copy, images[rows], labels[rows], norm, manner)
        return _verified_radius(target, images[rows], labels[rows], points, norm)

    with seeded(target.seed, "curve", number):
        radius = search(network, slice(None), BOLD)
        # Rules make for many local optima. One search, enough for a linear head, would flatter a fuzzy one.
        if target.has_rules:
            radius = torch.minimum(radius, search(network, slice(None), CAUTIOUS))
        if len(lost := radius.isinf().nonzero()[:, 0]):
            radius[lost] = search(smoothed(network), lost, BOLD)
    return radius


def breaking_radii(target: Target, norm: Norm) -> Tensor:
    """0 for an image that is misclassified as it is, infinite for one that the search never broke."""
    correct = target.clean[0]
    radii = torch.zeros(len(correct), device=correct.device)
    rows = correct.nonzero()[:, 0]
    with progress_bar("curve", len(rows), "image") as bar:
        for number, batch in enumerate(rows.split(batch_size(target.images, 0.25)) if len(rows) else []):
            radii[batch] = target.chunks.retrying(lambda: _radii_of_batch(target, batch, norm, number))  # noqa: B023
            bar.update(len(batch))
    return radii
