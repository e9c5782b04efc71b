"""Images as tensors, converted to float one batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from adv_anfis.data.images import Split

# The share of a GPU's memory that a data set may occupy; a larger one is sent over batch by batch.
RESIDENT_SHARE = 0.2


@dataclass(frozen=True)
class Images:
    """Some rows of `store` (N, channels, height, width), which is uint8 or already in [0, 1]."""

    store: Tensor
    rows: Tensor
    labels: Tensor
    # Applied to each batch of pixels
    preprocess: Callable[[Tensor], Tensor] = lambda pixels: pixels

    @classmethod
    def of(cls, store: Tensor, labels: Tensor, device: torch.device) -> Images:
        return cls(store, torch.arange(len(store), device=store.device), labels.to(device))

    @classmethod
    def from_split(cls, split: Split, device: torch.device) -> Images:
        store, rows, labels = (torch.from_numpy(array) for array in (split.store, split.rows, split.labels))
        store = store.permute(0, 3, 1, 2)
        if device.type == "cuda":
            room = RESIDENT_SHARE * torch.cuda.get_device_properties(device).total_memory
            if len(rows) * store[0].numel() < room:
                return cls.of(store[rows].to(device), labels, device)
        return cls(store, rows, labels.to(device))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def device(self) -> torch.device:
        return self.labels.device

    def take(self, rows: Tensor) -> Images:
        return replace(self, rows=self.rows[rows.to(self.rows.device)], labels=self.labels[rows.to(self.device)])

    def batches(self, size: int) -> list[Images]:
        parts = zip(self.rows.split(size), self.labels.split(size), strict=True)
        return [replace(self, rows=rows, labels=labels) for rows, labels in parts]

    def pixels(self) -> Tensor:
        stored = self.store[self.rows].to(self.device)
        pixels = stored.to(torch.float32, memory_format=torch.contiguous_format).contiguous()
        return self.preprocess(pixels.div_(255) if stored.dtype == torch.uint8 else pixels)
