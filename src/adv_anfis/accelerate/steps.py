"""Layers as maps from a change in their input to the change in their output.

Linear layers need nothing but the change, so half precision errs by a fraction of the change, not of the activations.
The others recompute a crop of their cached float32 input.

Crops are *stacks*: (1, channels, height, width, rows), channels-last. They are too narrow for a 2D convolution's
kernels, whereas a 3D one runs along the rows, and skips what is only padding.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from adv_anfis.accelerate.cpu_layers import product
from adv_anfis.accelerate.regions import Region, Window, crop, hull, refit, with_padding
from adv_anfis.data.images import Rows


def stacked(batch: Tensor) -> Tensor:
    return batch.permute(1, 2, 3, 0)[None]


def unstacked(stack: Tensor) -> Tensor:
    return stack[0].permute(3, 0, 1, 2)


def on_stacks(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda stack: stacked(function(unstacked(stack)))


class Change:
    """A stack, and zero outside `region`."""

    def __init__(self, patch: Tensor, region: Region) -> None:
        self.patch, self.region = patch, region


class Difference(Change):
    """A change whose two ends are known, so that an activation that follows needs no cache."""

    def __init__(self, before: Tensor, after: Tensor, region: Region) -> None:
        self.before, self.after, self.region = before, after, region

    @cached_property
    def patch(self) -> Tensor:  # type: ignore[override]
        return self.after - self.before


class Cache:
    """One layer's activations for every row. NumPy indexes them, as it copies blocks where torch copies numbers."""

    def __init__(self, rows: int, shape: tuple[int, int, int]) -> None:
        channels, height, width = shape
        self.maps, self.whole = np.empty((rows, height, width, channels), np.float32), Region(0, height, 0, width)
        self.pixels = self.maps.reshape(-1, channels)
        self.numbers = np.arange(height * width).reshape(1, height, width, 1)

    def read(self, rows: Rows, region: Region) -> Tensor:
        top, bottom, left, right = region
        numbers = self.numbers[:, top:bottom, left:right] + rows * self.numbers.size
        return torch.from_numpy(self.pixels.take(numbers, 0).transpose(0, 4, 1, 2, 3))

    def add(self, rows: Rows, change: Change, chosen: Rows) -> None:
        top, bottom, left, right = change.region
        self.maps[rows, top:bottom, left:right] += change.patch.numpy()[0].transpose(3, 1, 2, 0)[chosen]


@dataclass
class Query:
    """The rows being recomputed, and what to add to the caches for those that are accepted."""

    rows: Rows
    caches: dict[str, Cache]
    pending: dict[str, Change] = field(default_factory=dict)

    def update(self, source: str, change: Change, values: Tensor, region: Region) -> None:
        """Add the change to `values`, which were read from this region of the source's cache."""
        self.pending[source] = change = Change(change.patch.float(), change.region)
        crop(values, region, change.region).add_(change.patch)

    def accept(self, chosen: Rows) -> None:
        rows = self.rows[chosen]
        for source, change in self.pending.items():
            self.caches[source].add(rows, change, chosen)


@dataclass
class Step:
    """By itself, the sum of its inputs."""

    name: str
    inputs: tuple[str, ...]
    shape: tuple[int, int, int]
    window: Window = field(default_factory=Window)

    def reach(self, changed: Sequence[Region]) -> Region | None:
        return self.window.reach(hull(*changed), *self.shape[1:])

    def apply(self, changes: Sequence[Change], region: Region, query: Query) -> Change:
        largest, *others = sorted(changes, key=lambda change: -change.region.area)
        total = refit(largest.patch.to(torch.float32, copy=True), largest.region, region)
        for change in others:
            crop(total, region, change.region).add_(change.patch)
        return Change(total, region)


class Convolution(Step):
    def __init__(self, step: Step, layer: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__(step.name, step.inputs, step.shape, Window.of(layer))
        self.stride, self.dilation, self.groups = (*layer.stride, 1), (*layer.dilation, 1), layer.groups
        self.weight = layer.weight[..., None].to(dtype, memory_format=torch.channels_last_3d)
        # A convolution reorders its weights on every call, which up to this many outputs costs more than unfolding.
        self.most_unfolded = layer.out_channels // 4 if (layer.groups, layer.dilation) == (1, (1, 1)) else 0

    def apply(self, changes: Sequence[Change], region: Region, query: Query) -> Change:
        (change,), seen, rows = changes, self.window.field(region), len(query.rows)
        patch = change.patch.to(self.weight.dtype, memory_format=torch.channels_last_3d)
        if rows * region.area <= self.most_unfolded:
            return Change(self._unfolded(refit(patch, change.region, seen)), region)
        patch, padding = with_padding(patch, change.region, seen)
        options = self.weight, None, self.stride, (*padding, 0), self.dilation, self.groups
        if patch.dtype != torch.float32:
            return Change(F.conv3d(patch, *options), region)
        # In float32 torch gives a batch of one to a slow kernel, so the rows go in two halves.
        halves = torch.cat([patch[..., : (rows + 1) // 2], patch[..., rows // 2 :]])
        first, second = F.conv3d(halves.contiguous(memory_format=torch.channels_last_3d), *options).split(1)
        return Change(torch.cat([first[..., : rows // 2], second], 4), region)

    def _unfolded(self, patch: Tensor) -> Tensor:
        (height, width), (down, across), _ = self.window
        fields = patch.unfold(2, height, down).unfold(3, width, across).permute(0, 2, 3, 4, 5, 6, 1)
        weight = self.weight.permute(0, 2, 3, 4, 1).flatten(1)
        return product(fields.reshape(-1, weight.shape[1]), weight).view(*fields.shape[:4], -1).permute(0, 4, 1, 2, 3)


class Dense(Step):
    """A linear layer on a flattened map. Its output counts as a map of one pixel."""

    def __init__(self, step: Step, layer: nn.Linear, input_shape: tuple[int, int, int], dtype: torch.dtype) -> None:
        super().__init__(step.name, step.inputs, step.shape, Window(extent=input_shape[1:]))
        self.weight = layer.weight.to(dtype).reshape(-1, *input_shape).permute(0, 2, 3, 1).contiguous()

    def apply(self, changes: Sequence[Change], region: Region, query: Query) -> Change:
        (change,) = changes
        top, bottom, left, right = change.region
        inputs = change.patch.permute(0, 4, 2, 3, 1).to(self.weight.dtype, memory_format=torch.contiguous_format)
        outputs = product(inputs.reshape(len(query.rows), -1), self.weight[:, top:bottom, left:right].flatten(1))
        return Change(outputs.T.view(1, *self.shape, -1), region)


class Scaled(Step):
    """A constant factor for each channel. A constant that is added changes nothing."""

    def __init__(self, step: Step, factor: Tensor) -> None:
        super().__init__(step.name, step.inputs, step.shape)
        self.factor = factor[..., None]

    def apply(self, changes: Sequence[Change], region: Region, query: Query) -> Change:
        return Change(changes[0].patch * self.factor, region)


def max_of_four(maps: Tensor) -> Tensor:
    """A 2 × 2 max pool, at twice the speed of one that also finds the indices."""
    rows = torch.maximum(maps[:, :, ::2], maps[:, :, 1::2])
    return torch.maximum(rows[:, :, :, ::2], rows[:, :, :, 1::2])


class Recomputed(Step):
    """A pool or an activation. `function` returns a new tensor, and `fill` is what a pool sees outside the map."""

    def __init__(self, step: Step, function: Callable[[Tensor], Tensor], fill: float = 0.0) -> None:
        super().__init__(step.name, step.inputs, step.shape, step.window)
        self.function, self.fill = function, fill

    def apply(self, changes: Sequence[Change], region: Region, query: Query) -> Change:
        (change,), (source,), seen = changes, self.inputs, self.window.field(region)
        cache = query.caches[source]
        stored = hull(seen, change.region).within(*cache.whole.size)
        values = cache.read(query.rows, stored)
        before = self.function(refit(values, stored, seen, self.fill))
        query.update(source, change, values, stored)
        return Difference(before, self.function(refit(values, stored, seen, self.fill)), region)


class Continued(Step):
    """An activation straight after a pool or another activation."""

    def __init__(self, step: Step, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__(step.name, step.inputs, step.shape)
        self.function = function

    def apply(self, changes: Sequence[Change], region: Region, query: Query) -> Change:
        (change,) = changes
        assert isinstance(change, Difference)
        return Difference(self.function(change.before), self.function(change.after), region)
