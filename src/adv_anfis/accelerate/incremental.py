"""Incremental inference: logits of images that differ from remembered ones in a small window."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx

from adv_anfis.accelerate.chunks import Chunks, padded_size
from adv_anfis.accelerate.graph import shape_of
from adv_anfis.accelerate.plan import Plan
from adv_anfis.accelerate.regions import Region
from adv_anfis.accelerate.steps import Cache, Change, Query, stacked, unstacked

# Given rows and their new logits, which of them to remember
Keep = Callable[[Tensor, Tensor], Tensor]
# Below this many multiply-adds an image, spare rows cost less than kernels for every number of rows.
SMALL_MODEL = 5e7


class _Filling(fx.Interpreter):
    def __init__(self, plan: Plan, caches: dict[str, Cache], rows: slice) -> None:
        super().__init__(plan.graph)
        self.caches, self.rows = caches, rows

    def run_node(self, n: fx.Node) -> Any:
        value = super().run_node(n)
        if cache := self.caches.get(n.name):
            maps = torch.from_numpy(cache.maps[self.rows]).permute(0, 3, 1, 2)
            maps.copy_(value.reshape(maps.shape))
        return value


class Incremental:
    def __init__(self, plan: Plan, chunks: Chunks) -> None:
        self.plan, self.chunks = plan, chunks
        self.bytes_per_image = 4 * sum(math.prod(plan.shapes[name]) for name in plan.cached)
        self.multiply_adds = plan.multiply_adds
        self.row_step = 4 if self.multiply_adds < SMALL_MODEL else 1

    @torch.no_grad()
    def remember(self, images: Tensor) -> Tensor:
        """A full float32 pass, which makes these images rows 0, 1, ... Returns their logits."""
        self.forget()
        plan, size = self.plan, self.chunks.size
        self.caches = {name: Cache(len(images), plan.shapes[name]) for name in plan.cached}
        self.images = images.clone()
        parts = [slice(start, start + size) for start in range(0, len(images), size)]
        self.logits = torch.cat([_Filling(plan, self.caches, part).run(images[part].clone()) for part in parts])
        return self.logits.clone()

    def forget(self) -> None:
        self.caches = {}

    @torch.inference_mode()
    def query(self, rows: Tensor, images: Tensor, window: Region, keep: Keep) -> Tensor:
        """The logits of new images for these rows, which differ from the remembered ones only within `window`."""
        top, bottom, left, right = window
        # NumPy indexes small arrays several times as fast as torch.
        numbers, known = rows.numpy(), self.logits.numpy()
        crops, remembered = (each.numpy()[:, :, top:bottom, left:right] for each in (images, self.images))
        difference, logits = crops - remembered[numbers], known[numbers]
        (changed,) = difference.any((1, 2, 3)).nonzero()
        if not len(changed):
            return torch.from_numpy(logits)
        regions, size = self._regions(window), self.chunks.size
        size *= self._saving(regions) if len(changed) > size else 1
        for start in range(0, len(changed), size):
            count = len(part := changed[start : start + size])
            padded = min(size, padded_size(count + -count % self.row_step, rows.device))
            extended = part.take(np.arange(padded), mode="wrap")
            query, patch = Query(numbers[extended], self.caches), stacked(torch.from_numpy(difference[extended]))
            new = self._propagate(Change(patch, window), regions, query)[:count]
            logits[part] = new.numpy()
            (chosen,) = keep(torch.from_numpy(numbers[part]), new).numpy().nonzero()
            if len(kept := part[chosen]):
                query.accept(chosen)
                known[numbers[kept]], remembered[numbers[kept]] = logits[kept], crops[kept]
        return torch.from_numpy(logits)

    def _regions(self, window: Region) -> dict[str, Region]:
        regions = {self.plan.input: window}
        for step in self.plan.steps:
            changed = [regions[name] for name in step.inputs if name in regions]
            if changed and (region := step.reach(changed)):
                regions[step.name] = region
        return regions

    def _saving(self, regions: dict[str, Region]) -> int:
        """How many times more rows fit in a chunk than in a full pass."""
        shapes = self.plan.shapes
        whole = sum(math.prod(shapes[name]) for name in regions)
        cropped = sum(shapes[name][0] * region.area for name, region in regions.items())
        return 1 << (whole // cropped).bit_length() - 1

    def _propagate(self, first: Change, regions: dict[str, Region], query: Query) -> Tensor:
        changes = {self.plan.input: first}
        for step in self.plan.steps:
            if region := regions.get(step.name):
                inputs = [changes[name] for name in step.inputs if name in changes]
                changes[step.name] = step.apply(inputs, region, query)
        values = []
        for node in self.plan.frontier:
            name = self.plan.aliases[node]
            cache = self.caches[name]
            value = cache.read(query.rows, cache.whole)
            if name in changes:
                query.update(name, changes[name], value, cache.whole)
            values.append(unstacked(value).reshape(-1, *shape_of(node)[1:]))
        logits: Tensor = self.plan.tail(*values)
        return logits
