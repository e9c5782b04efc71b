"""The shape that every search has."""

from dataclasses import dataclass, field
from typing import Protocol

from torch import Tensor

from adv_anfis.accelerate.network import Network
from adv_anfis.config.norms import Norm


@dataclass(frozen=True)
class Ball:
    """What an attack may do to an image."""

    norm: Norm
    eps: float

    def project(self, candidates: Tensor, images: Tensor) -> Tensor:
        return (images + self.norm.cut((candidates - images).nan_to_num(0), self.eps)).clamp(0, 1)


@dataclass(frozen=True)
class Candidates:
    images: Tensor
    # Rows that the search holds to be broken, or is unsure of; if the judge disagrees, they get a float32 search
    claimed: Tensor | None = None
    # Rows that showed a sign of a failed attack, by the key of the finding
    symptoms: dict[str, Tensor] = field(default_factory=dict)


class Search(Protocol):
    def __call__(self, network: Network, images: Tensor, labels: Tensor, ball: Ball, seed: int, /) -> Candidates: ...
