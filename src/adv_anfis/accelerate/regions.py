"""Which part of a feature map a changed window reaches."""

from functools import lru_cache
from typing import Any, NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn


class Region(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int

    @property
    def size(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        return (self.bottom - self.top) * (self.right - self.left)

    def margins(self, outer: Region) -> tuple[int, int, int, int]:
        """How far `outer` extends beyond this region, in F.pad's order; negative where it falls short."""
        return self.left - outer.left, outer.right - self.right, self.top - outer.top, outer.bottom - self.bottom

    def within(self, height: int, width: int) -> Region:
        return Region(max(0, self.top), min(height, self.bottom), max(0, self.left), min(width, self.right))


@lru_cache(4096)
def hull(*regions: Region) -> Region:
    tops, bottoms, lefts, rights = zip(*regions, strict=True)
    return Region(min(tops), max(bottoms), min(lefts), max(rights))


def crop(patch: Tensor, region: Region, part: Region) -> Tensor:
    """A view of one part of the patch that covers `region`."""
    left, right, top, bottom = part.margins(region)
    return patch if region == part else patch[:, :, top : -bottom or None, left : -right or None]


def _pad(patch: Tensor, margins: tuple[int, int, int, int], fill: float = 0.0) -> Tensor:
    """Height and width are axes 2 and 3, whatever follows them."""
    return F.pad(patch, (0, 0) * (patch.ndim - 4) + margins, value=fill)


def refit(patch: Tensor, region: Region, wanted: Region, fill: float = 0.0) -> Tensor:
    """The patch that covers `region`, padded or cropped to cover `wanted`."""
    return patch if region == wanted else _pad(patch, region.margins(wanted), fill)


def with_padding(patch: Tensor, region: Region, wanted: Region) -> tuple[Tensor, tuple[int, int]]:
    """Like `refit`, but leaves to a convolution what it can pad for free: the same on both sides."""
    left, right, top, bottom = region.margins(wanted)
    padding = vertical, horizontal = max(0, min(top, bottom)), max(0, min(left, right))
    rest = left - horizontal, right - horizontal, top - vertical, bottom - vertical
    return _pad(patch, rest) if any(rest) else patch, padding


def _pair(value: Any) -> tuple[int, int]:
    first, *rest = value if isinstance(value, tuple | list) else [value]
    return first, rest[0] if rest else first


class Window(NamedTuple):
    """The geometry of a convolution or pool, as (vertical, horizontal) pairs."""

    extent: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, layer: nn.Module) -> Window:
        kernel, dilation = _pair(layer.kernel_size), _pair(getattr(layer, "dilation", 1))
        extent = _pair([gap * (side - 1) + 1 for gap, side in zip(dilation, kernel, strict=True)])
        named = {"valid": (0, 0), "same": (extent[0] // 2, extent[1] // 2)}
        padding = named[layer.padding] if isinstance(layer.padding, str) else _pair(layer.padding)
        return cls(extent, _pair(layer.stride), padding)

    def taps(self, kernel: Tensor, row: int, column: int, size: tuple[int, int]) -> Tensor:
        """The part of an undilated kernel that meets a map of this size, not its padding, at one output."""
        field = self.field(Region(row, row + 1, column, column + 1))
        return crop(kernel, field, field.within(*size))

    @lru_cache(4096)  # noqa: B019
    def reach(self, changed: Region, height: int, width: int) -> Region | None:
        """The outputs that see `changed`, in an output map of this size."""
        bounds = []
        for start, end, extent, stride, padding in zip(changed[::2], changed[1::2], *self, strict=True):
            bounds += [(start + padding - extent) // stride + 1, (end - 1 + padding) // stride + 1]
        region = Region(*bounds).within(height, width)
        return region if min(region.size) > 0 else None

    @lru_cache(4096)  # noqa: B019
    def field(self, outputs: Region) -> Region:
        """The inputs, padding included, that these outputs see."""
        bounds = []
        for start, end, extent, stride, padding in zip(outputs[::2], outputs[1::2], *self, strict=True):
            bounds += [start * stride - padding, (end - 1) * stride - padding + extent]
        return Region(*bounds)
