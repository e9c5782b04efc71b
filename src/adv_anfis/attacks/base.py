"""The shape that every attack has."""

from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from adv_anfis.accelerate.network import Network
from adv_anfis.config.attacks import Norm


@dataclass(frozen=True)
class Ball:
    """What an attack may do to an image."""

    norm: Norm
    eps: float

    def project(self, candidates: Tensor, images: Tensor) -> Tensor:
        change = (candidates - images).nan_to_num(0)
        if self.norm == "Linf":
            change = change.clamp(-self.eps, self.eps)
        else:
            change = change * (self.eps / distance(change, "L2")).clamp(max=1).view(-1, 1, 1, 1)
        return (images + change).clamp(0, 1)


def distance(change: Tensor, norm: Norm) -> Tensor:
    lengths: Tensor = torch.linalg.vector_norm(change, torch.inf if norm == "Linf" else 2, (1, 2, 3))
    return lengths


@dataclass(frozen=True)
class Candidates:
    images: Tensor
    # Rows that the search holds to be broken, or is unsure of; if the judge disagrees, they get a float32 search
    claimed: Tensor | None = None
    # Rows that showed a sign of a failed attack, by the key of the finding
    symptoms: dict[str, Tensor] = field(default_factory=dict)


class Search(Protocol):
    def __call__(self, network: Network, images: Tensor, labels: Tensor, ball: Ball, seed: int, /) -> Candidates: ...
