"""torchattacks' Square, answered by incremental inference or by replayed full passes."""

from collections import deque
from dataclasses import dataclass

import torch
import torch.nn.functional as F
import torchattacks
from torch import Tensor, nn

from adv_anfis.accelerate.goals import split_scores
from adv_anfis.accelerate.network import Network
from adv_anfis.accelerate.regions import Region
from adv_anfis.attacks.searches.base import Ball, Candidates

# Below this many multiply-adds a query, the bookkeeping costs more than a full pass. A count decides, not a stopwatch,
# because the two differ in rounding and a result must not depend on how busy the machine was.
LEAST_WORK = 2e7
# Likewise, a fixed size decides what is too much to remember, and not the memory that is free.
MOST_BYTES = 3 * 2**29


class _Answers:
    """The margin and loss of each query, for images that are known by their row numbers."""

    def __init__(self, network: Network, labels: Tensor, loss: str, incremental: bool) -> None:
        self.network, self.labels, self.loss = network, labels, loss
        # Its many small steps and waits cost a GPU more than a replayed full pass.
        self.incremental = network.incremental() if incremental and labels.device.type == "cpu" else None
        if self.incremental and len(labels) * self.incremental.bytes_per_image > MOST_BYTES:
            self.incremental = None
        self.least_loss: Tensor | None = None
        # Rows that the search holds to be broken
        self.claimed = torch.zeros_like(labels, dtype=torch.bool)
        # The latest two draws of Square: (start, upper bound) for the window's top, and for its left
        self.draws: deque[tuple[int, int]] = deque(maxlen=2)

    def __call__(self, images: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        if self.incremental and len(rows) * self.incremental.multiply_adds < LEAST_WORK:
            self.release()
        if self.incremental is None:
            margin, loss = self._margin_and_loss(rows, (network := self.network.for_queries())(images))
            return margin + network.slack, loss
        if self.least_loss is None:
            margin, loss = self._margin_and_loss(rows, self.incremental.remember(images))
            self.least_loss = loss.clone()
        else:
            margin, loss = self._margin_and_loss(
                rows, self.incremental.query(rows, images, self._window(images), self._keep)
            )
        # The slack keeps a row in the search until the judge is sure to agree.
        return margin + self.network.slack, loss

    def _window(self, images: Tensor) -> Region:
        """A window starts below its side's length less its own. On oblong images that bound can be negative."""
        (top, top_bound), (left, left_bound) = self.draws
        height, width = images.shape[2:]
        rows, columns = range(height)[top : top + height - top_bound], range(width)[left : left + width - left_bound]
        return Region(rows.start, rows.stop, columns.start, columns.stop)

    def release(self) -> None:
        if self.incremental:
            self.incremental.forget()
        self.incremental = None

    def _margin_and_loss(self, rows: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        labels = self.labels[rows]
        own, others = split_scores(logits, labels)
        margin = (own - others.amax(1)).nan_to_num(-1e30)
        return margin, margin if self.loss == "margin" else -F.cross_entropy(logits, labels, reduction="none")

    def _keep(self, rows: Tensor, logits: Tensor) -> Tensor:
        """Square's own rule for accepting a query."""
        assert self.least_loss is not None
        loss, least = self._margin_and_loss(rows, logits)[1], self.least_loss[rows]
        self.least_loss[rows] = torch.minimum(loss, least)
        return loss < least


class _Square(torchattacks.Square):  # type: ignore[misc]
    """Gets row numbers for labels, so that each query tells which images it is about."""

    answers: _Answers

    def random_int(self, low: int, high: int) -> int:
        """The same draw as torchattacks', kept on the CPU so that a GPU need not hand it back."""
        start = int(low + (high - low) * torch.rand([1]))
        self.answers.draws.append((start, high))
        return start

    def random_choice(self, shape: list[int]) -> Tensor:
        """Likewise, sent without a wait."""
        return (2 * torch.rand(shape) - 1).sign().to(self.device, non_blocking=True)

    def margin_and_loss(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        margin, loss = self.answers(x, y)
        self.answers.claimed[y] |= margin <= 0
        return margin, loss.clone()


class _Cropping(nn.Module):
    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.height, self.width = height, width

    def forward(self, images: Tensor) -> Tensor:
        return images[:, :, : self.height, : self.width].contiguous()


@dataclass(frozen=True)
class Squares:
    """The defaults are AutoAttack's."""

    queries: int
    restarts: int = 1
    p_init: float = 0.8
    loss: str = "margin"
    rescale_schedule: bool = False

    def __call__(self, network: Network, images: Tensor, labels: Tensor, ball: Ball, seed: int) -> Candidates:
        """Each row's best image, also where it is not adversarial. The rows must be classified correctly."""
        height, width = images.shape[2:]
        crop = _Cropping(height, width)
        if not ball.norm.is_per_pixel and height != width:
            # The L2 attack fails on oblong images, so it gets a square canvas of which the model sees a part.
            images = F.pad(images, (0, max(0, height - width), 0, max(0, width - height)), value=0.5)
            network = network.exact.behind(crop)
        best, claimed = images.clone(), torch.zeros_like(labels, dtype=torch.bool)
        for _ in range(self.restarts):
            if len(rows := (~claimed).nonzero()[:, 0]):
                best[rows], claimed[rows] = self._once(network, images[rows], labels[rows], ball)
        return Candidates(crop(best), claimed)

    def _once(self, network: Network, images: Tensor, labels: Tensor, ball: Ball) -> tuple[Tensor, Tensor]:
        attack = _Square(
            network,
            norm=ball.norm.name,
            eps=ball.eps,
            n_queries=self.queries,
            p_init=self.p_init,
            resc_schedule=self.rescale_schedule,
        )
        attack.answers = _Answers(network, labels, self.loss, incremental=ball.norm.is_per_pixel)
        attack.init_hyperparam(images)
        try:
            best = attack.attack_single_run(images, torch.arange(len(images), device=images.device))[1]
            return best, attack.answers.claimed
        finally:
            attack.answers.release()
