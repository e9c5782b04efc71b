"""Incremental inference: logits of images that differ from remembered ones in a small window."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from adv_anfis.accelerate.chunks import Chunks, padded_size
from adv_anfis.accelerate.graph import shape_of
from adv_anfis.accelerate.plan import Plan
from adv_anfis.accelerate.regions import Region
from adv_anfis.accelerate.steps import Cache, Change, Query

# Given rows and their new logits, which of them to remember
Keep = Callable[[Tensor, Tensor], Tensor]


class _Filling(fx.Interpreter):
    def __init__(self, plan: Plan, caches: dict[str, Cache], rows: slice) -> None:
        super().__init__(plan.graph)
        self.caches, self.rows = caches, rows

    def run_node(self, n: fx.Node) -> Any:
        value = super().run_node(n)
        if cache := self.caches.get(n.name):
            maps = cache.maps[self.rows].permute(0, 3, 1, 2)
            maps.copy_(value.reshape(maps.shape))
        return value


class Incremental:
    def __init__(self, plan: Plan, chunks: Chunks) -> None:
        self.plan, self.chunks = plan, chunks
        self.bytes_per_image = 4 * sum(math.prod(plan.shapes[name]) for name in plan.cached)
        self.multiply_adds = plan.multiply_adds
        self._layouts: dict[Region, tuple[dict[str, Region], int]] = {}

    @torch.no_grad()
    def remember(self, images: Tensor) -> Tensor:
        """A full float32 pass, which makes these images rows 0, 1, ... Returns their logits."""
        self.forget()
        plan, size = self.plan, self.chunks.size
        self.caches = {name: Cache(len(images), plan.shapes[name], images.device) for name in plan.cached}
        self.images = images.clone()
        parts = [slice(start, start + size) for start in range(0, len(images), size)]
        self.logits = torch.cat([_Filling(plan, self.caches, part).run(images[part].clone()) for part in parts])
        return self.logits.clone()

    def forget(self) -> None:
        self.caches, self._layouts = {}, {}

    @torch.no_grad()
    def query(self, rows: Tensor, images: Tensor, window: Region, keep: Keep) -> Tensor:
        """The logits of new images for these rows, which differ from the remembered ones only within `window`."""
        logits = self.logits.index_select(0, rows)
        top, bottom, left, right = window
        crops, remembered = images[:, :, top:bottom, left:right], self.images[:, :, top:bottom, left:right]
        difference = crops - remembered[rows]
        changed = difference.flatten(1).any(1).nonzero()[:, 0]
        if not len(changed):
            return logits
        if window not in self._layouts:
            self._layouts[window] = (regions := self._regions(window)), self._saving(regions)
        regions, saving = self._layouts[window]
        for part in changed.split(self.chunks.size * saving):
            count = len(part)
            extended = torch.cat([part, part[:1].expand(padded_size(count, rows.device) - count)])
            query = Query(rows[extended], self.caches)
            logits[part] = new = self._propagate(Change(difference[extended], window), regions, query)[:count]
            if len(chosen := keep(rows[part], new).nonzero()[:, 0]):
                query.accept(chosen)
                kept = part[chosen]
                self.logits[rows[kept]], remembered[rows[kept]] = new[chosen], crops[kept]
        return logits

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
                changes[step.name] = Change(step.apply(inputs, region, query), region)
        values = []
        for node in self.plan.frontier:
            name = self.plan.aliases[node]
            whole = Region(0, self.caches[name].height, 0, self.caches[name].width)
            if name in changes:
                value = query.before_and_after(name, changes[name], whole)[1].clone()
            else:
                value = self.caches[name].read(query.rows, whole)
            values.append(value.reshape(-1, *shape_of(node)[1:]))
        logits: Tensor = self.plan.tail(*values)
        return logits
