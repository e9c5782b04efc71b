"""The norms that bound an attack. Tensors are (images, channels, height, width)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator
lazy from torch import Tensor

from adv_anfis.support.errors import UserError


def per_image(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1)


class Norm(ABC):
    # As torchattacks and AutoAttack spell it
    name: str
    # torchattacks' class
    pgd: str
    # Whether each pixel has a budget of its own, so that changing some leaves the others as they are
    is_per_pixel: bool

    @abstractmethod
    def length(self, change: Tensor) -> Tensor: ...

    @abstractmethod
    def cut(self, change: Tensor, eps: float) -> Tensor:
        """The nearest change of at most this length."""

    @abstractmethod
    def steepest(self, gradient: Tensor) -> Tensor:
        """The change of length 1 that gains most."""

    @abstractmethod
    def widest(self, values: int) -> float:
        """The distance from black to white, for an image of this many values."""

    def checked_radii(self, radii: Sequence[float]) -> tuple[float, ...]:
        """Sorted and without repeats."""
        if not radii:
            raise UserError("eps is empty. Give at least one radius, such as eps=[8/255].")
        if self.is_per_pixel and (largest := max(radii)) >= 1:
            raise UserError(f"eps={largest:g} covers the whole pixel range, 0 to 1. Did you mean {largest:g}/255?")
        return tuple(sorted(set(radii)))


class Linf(Norm):
    name, pgd, is_per_pixel = "Linf", "PGD", True

    def length(self, change: Tensor) -> Tensor:
        return change.abs().amax((1, 2, 3))

    def cut(self, change: Tensor, eps: float) -> Tensor:
        return change.clamp(-eps, eps)

    def steepest(self, gradient: Tensor) -> Tensor:
        return gradient.sign()

    def widest(self, values: int) -> float:
        return 1.0


class L2(Norm):
    name, pgd, is_per_pixel = "L2", "PGDL2", False

    def length(self, change: Tensor) -> Tensor:
        lengths: Tensor = change.norm(2, (1, 2, 3))
        return lengths

    def cut(self, change: Tensor, eps: float) -> Tensor:
        return change * per_image((eps / self.length(change)).clamp(max=1))

    def steepest(self, gradient: Tensor) -> Tensor:
        return gradient / per_image(self.length(gradient).clamp(min=1e-30))

    def widest(self, values: int) -> float:
        return float(values**0.5)


NORMS = {norm.name: norm for norm in (Linf(), L2())}


def known_norm(name: object) -> str:
    if not isinstance(name, str) or name not in NORMS:
        raise UserError(f"should be {' or '.join(NORMS)}")
    return name


NormName = Annotated[str, AfterValidator(known_norm)]
