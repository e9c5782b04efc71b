"""A fuzzy model's inner values on some images."""

from dataclasses import dataclass

import torch
from torch import Tensor

from adv_anfis.evaluation.target import Target
from adv_anfis.models.fuzzy import FuzzyHead


def head_of(target: Target) -> FuzzyHead:
    head = target.copies.original.head
    assert isinstance(head, FuzzyHead)
    return head


@dataclass(frozen=True)
class View:
    features: Tensor
    log_firing: Tensor

    @classmethod
    @torch.no_grad()
    def of(cls, target: Target, pixels: Tensor) -> View:
        def look(chunk: Tensor) -> tuple[Tensor, Tensor]:
            features = target.copies.original.body(chunk)
            return features, head_of(target).premises(features)

        return cls(*target.chunks.retrying(lambda: target.chunks.map(look, pixels)))

    @classmethod
    def joined(cls, views: list[View]) -> View:
        return cls(torch.cat([view.features for view in views]), torch.cat([view.log_firing for view in views]))

    @property
    def winners(self) -> Tensor:
        return self.log_firing.argmax(1)

    @property
    def total_firing(self) -> Tensor:
        """Its logarithm, before normalisation."""
        return self.log_firing.logsumexp(1)
