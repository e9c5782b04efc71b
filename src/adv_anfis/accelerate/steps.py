"""Layers as maps from a change in their input to the change in their output.

Linear layers need nothing but the change, so half precision errs by a fraction of the change, not of the activations.
The others recompute a crop of their cached float32 input.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from adv_anfis.accelerate.regions import Region, Window, hull, refit


@dataclass
class Change:
    """(rows, channels, height, width), channels-last, and zero outside `region`."""

    patch: Tensor
    region: Region


@lru_cache(maxsize=4096)
def _pixel_numbers(region: Region, width: int, device: torch.device) -> Tensor:
    rows = torch.arange(region.top, region.bottom, device=device)
    return (rows[:, None] * width + torch.arange(region.left, region.right, device=device)).flatten()


class Cache:
    """One layer's activations for every row, stored pixel by pixel so that a crop is a few block copies."""

    def __init__(self, rows: int, shape: tuple[int, int, int], device: torch.device) -> None:
        self.channels, self.height, self.width = shape
        self.maps = torch.empty(rows, self.height, self.width, self.channels, device=device)
        self.pixels = self.maps.view(-1, self.channels)

    def _numbers(self, rows: Tensor, region: Region) -> Tensor:
        offsets = _pixel_numbers(region, self.width, rows.device)
        return torch.add(offsets, rows[:, None], alpha=self.height * self.width).view(-1)

    def read(self, rows: Tensor, region: Region) -> Tensor:
        if region.area == self.height * self.width:
            return self.maps.index_select(0, rows).permute(0, 3, 1, 2)
        crop = self.pixels.index_select(0, self._numbers(rows, region))
        return crop.view(len(rows), *region.size, self.channels).permute(0, 3, 1, 2)

    def write(self, rows: Tensor, region: Region, patch: Tensor, chosen: Tensor) -> None:
        crop = patch.permute(0, 2, 3, 1).index_select(0, chosen)
        self.maps[:, region.top : region.bottom, region.left : region.right].index_copy_(0, rows, crop)


@dataclass
class Query:
    """The rows being recomputed, and what to write to the caches for those that are accepted."""

    rows: Tensor
    caches: dict[str, Cache]
    pending: list[tuple[Cache, Region, Tensor]] = field(default_factory=list)

    def before_and_after(self, source: str, change: Change, region: Region) -> tuple[Tensor, Tensor]:
        cache = self.caches[source]
        before = cache.read(self.rows, region)
        after = before + refit(change.patch, change.region, region)
        self.pending.append((cache, region, after))
        return before, after

    def accept(self, chosen: Tensor) -> None:
        rows = self.rows[chosen]
        for cache, region, after in self.pending:
            cache.write(rows, region, after, chosen)


@dataclass
class Step:
    """By itself, the sum of its inputs."""

    name: str
    inputs: tuple[str, ...]
    shape: tuple[int, int, int]
    window: Window = field(default_factory=Window)

    def reach(self, changed: Sequence[Region]) -> Region | None:
        return self.window.reach(hull(changed), *self.shape[1:])

    def apply(self, changes: Sequence[Change], region: Region, query: Query) -> Tensor:
        first, *others = (refit(change.patch, change.region, region) for change in changes)
        return sum(others, first)


class Convolution(Step):
    def __init__(self, step: Step, layer: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__(step.name, step.inputs, step.shape, Window.of(layer))
        self.layer, self.dtype = layer, dtype
        self.weight = layer.weight.to(dtype)

    def apply(self, changes: Sequence[Change], region: Region, query: Query) -> Tensor:
        (change,), layer = changes, self.layer
        left, right, top, bottom = change.region.margins(self.window.field(region))
        # The convolution's own padding is free, but the same on both sides.
        padding = vertical, horizontal = max(0, min(top, bottom)), max(0, min(left, right))
        patch = change.patch.to(self.dtype, memory_format=torch.channels_last)
        if any(rest := (left - horizontal, right - horizontal, top - vertical, bottom - vertical)):
            patch = F.pad(patch, rest)
        return F.conv2d(patch, self.weight, None, layer.stride, padding, layer.dilation, layer.groups)


class Dense(Step):
    """A linear layer on a flattened map. Its output counts as a map of one pixel."""

    def __init__(self, step: Step, layer: nn.Linear, input_shape: tuple[int, int, int], dtype: torch.dtype) -> None:
        super().__init__(step.name, step.inputs, step.shape, Window(extent=input_shape[1:]))
        self.weight = layer.weight.T.reshape(*input_shape, -1).permute(1, 2, 0, 3).contiguous().to(dtype)

    def apply(self, changes: Sequence[Change], region: Region, query: Query) -> Tensor:
        (change,) = changes
        top, bottom, left, right = change.region
        inputs = change.patch.permute(0, 2, 3, 1).to(self.weight.dtype).flatten(1)
        return (inputs @ self.weight[top:bottom, left:right].flatten(0, 2))[:, :, None, None]


class Scaled(Step):
    """A constant factor for each channel. A constant that is added changes nothing."""

    def __init__(self, step: Step, factor: Tensor) -> None:
        super().__init__(step.name, step.inputs, step.shape)
        self.factor = factor

    def apply(self, changes: Sequence[Change], region: Region, query: Query) -> Tensor:
        return changes[0].patch * self.factor


def max_of_four(crop: Tensor) -> Tensor:
    """A 2 × 2 max pool, at twice the speed of one that also finds the indices."""
    rows = torch.maximum(crop[:, :, ::2], crop[:, :, 1::2])
    return torch.maximum(rows[..., ::2], rows[..., 1::2])


@dataclass
class Recomputed(Step):
    """A pool or an activation, and the activations that follow it."""

    functions: list[Callable[[Tensor], Tensor]] = field(default_factory=list)
    # What a pool sees outside the map
    fill: float = 0.0

    def apply(self, changes: Sequence[Change], region: Region, query: Query) -> Tensor:
        (change,), cache = changes, query.caches[self.inputs[0]]
        seen = self.window.field(region)
        stored = seen.within(cache.height, cache.width)
        crops = query.before_and_after(self.inputs[0], change, stored)
        before, after = (refit(crop, stored, seen, self.fill) for crop in crops)
        for function in self.functions:
            before, after = function(before), function(after)
        return after - before
