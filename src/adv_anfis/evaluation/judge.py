"""The judge: the original float32 model. Nothing else may call an image broken."""

from dataclasses import dataclass

import torch
from torch import Tensor

from adv_anfis.accelerate.goals import MISCLASSIFY, Goal
from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.searches.base import Ball, Candidates, Search
from adv_anfis.config.norms import Norm
from adv_anfis.data.tensors import Images
from adv_anfis.models.scopes import seeded

VOTES = 51


@dataclass(frozen=True)
class Verdict:
    examples: Tensor
    broken: Tensor
    margin: Tensor
    found: Candidates


class Judge:
    """It keeps, for each of its images, the smallest distance at which it has seen it broken."""

    def __init__(self, original: Network, images: Images, seed: int, goal: Goal = MISCLASSIFY) -> None:
        self.network, self.images, self.seed, self.goal = original.averaged(VOTES), images, seed, goal
        # On the CPU, since not every device has float64
        self.radius = torch.full([len(images)], torch.inf, dtype=torch.float64)

    def score(self, pixels: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        """Whether the model holds, and its margin."""

        def vote() -> tuple[Tensor, ...]:
            with seeded(self.seed, "judge"):
                return self.network.score(self.goal, pixels, labels)

        return self.network.chunks.retrying(vote)

    def propose(self, search: Search, network: Network, rows: Tensor, ball: Ball, *stream: object) -> Candidates:
        """What a search finds on `network`, from a random stream of its own."""
        batch = self.images.take(rows)

        def searching() -> Candidates:
            pixels = batch.pixels()
            with seeded(self.seed, *stream) as seed:
                return search(network, pixels, self.network.annotate(self.goal, pixels, batch.labels), ball, seed)

        return self.network.chunks.retrying(searching)

    def attempt(self, search: Search, network: Network, rows: Tensor, ball: Ball, *stream: object) -> Verdict:
        found = self.propose(search, network, rows, ball, *stream)
        examples = ball.project(found.images, self.images.take(rows).pixels())
        return Verdict(examples, *self.verify(rows, examples, ball.norm, ball.eps), found)

    def verify(self, rows: Tensor, examples: Tensor, norm: Norm, within: float = torch.inf) -> tuple[Tensor, Tensor]:
        """Which of these examples are adversarial, and their margins. They may exceed `within` by rounding alone."""
        batch = self.images.take(rows)
        pixels = batch.pixels()
        holds, margin = self.score(examples, self.network.annotate(self.goal, pixels, batch.labels))
        distance = norm.length(examples - pixels).cpu().double().clamp(max=within).masked_fill(holds.cpu(), torch.inf)
        self.radius.scatter_reduce_(0, rows.cpu(), distance, "amin")
        return ~holds, margin
