"""Breaking radii: for each image, the smallest ε at which the judge has seen it misclassified."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from adv_anfis.accelerate.network import Network
from adv_anfis.accelerate.smoothing import smoothed
from adv_anfis.attacks.searches.base import Ball
from adv_anfis.attacks.searches.nearest import Nearest
from adv_anfis.config.norms import Norm, per_image
from adv_anfis.evaluation.judge import Judge
from adv_anfis.evaluation.target import Target, batch_size
from adv_anfis.support.progress import progress_bar

RANDOM_DRAWS = 4
# A bold one and a cautious one, which end in different local optima
SEARCHES = (Nearest(1.0, 1.0, (7, 15)), Nearest(0.2, 0.15, ()))
TOLERANCE = 0.004
# Multiples of a candidate's perturbation, tried in turn until one is adversarial
STRETCHES = (1.0, 1.005, 1.02, 1.1, 1.5, 2.0, 4.0, 16.0)
MOST_HALVINGS = 30


def _bisect(judge: Judge, rows: Tensor, points: Tensor, norm: Norm) -> None:
    """Along the ray from each image through its point."""
    images = judge.images.take(rows).pixels()
    low, high = images.new_zeros(len(rows)), images.new_full([len(rows)], torch.inf)

    def try_scales(scales: Tensor, wanted: Tensor) -> None:
        if len(some := wanted.nonzero()[:, 0]):
            tried = (images[some] + per_image(scales[some]) * (points[some] - images[some])).clamp(0, 1)
            broken = judge.verify(rows[some], tried, norm)[0]
            low[some[~broken]], high[some[broken]] = scales[some[~broken]], scales[some[broken]]

    for stretch in STRETCHES:
        try_scales(torch.full_like(low, stretch), high.isinf())
    # The search usually ends just past the boundary, and then this one trial settles it.
    try_scales(high * (1 - TOLERANCE), high.isfinite() & (low == 0))
    for _ in range(MOST_HALVINGS):
        try_scales((low + high) / 2, high.isfinite() & (high - low > 1.01 * TOLERANCE * high))


def breaking_radii(
    target: Target, chosen: Tensor, norm: Norm, searches: Sequence[Nearest] = SEARCHES
) -> NDArray[np.float64]:
    """0 for an image that is misclassified as it is, infinite for one that the search never broke."""
    judge, chosen, correct = target.judge(), chosen.to(target.images.device), target.clean[0]
    network = target.chunks.retrying(lambda: target.copies.fast).averaged(RANDOM_DRAWS)

    def search(copy: Network, rows: Tensor, nearest: Nearest, number: int) -> None:
        found = judge.propose(nearest, copy, rows, Ball(norm, torch.inf), "curve", number)
        _bisect(judge, rows, found.images, norm)

    rows = chosen[correct[chosen]]
    with progress_bar("curve", len(rows), "image") as bar:
        for number, batch in enumerate(rows.split(batch_size(target.images, 0.25)) if len(rows) else []):
            for nearest in searches:
                search(network, batch, nearest, number)
            if len(lost := batch[judge.radius.isinf().to(batch.device)[batch]]):
                search(smoothed(network.exact), lost, searches[0], number)
            bar.update(len(batch))
    return judge.radius.masked_fill(~correct.cpu(), 0)[chosen.cpu()].numpy()
