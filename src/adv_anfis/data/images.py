"""A data set as arrays, and the fixed ways in which it is divided."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from adv_anfis.support.errors import UserError

Rows = NDArray[np.int64]
BLOCK_BYTES = 2**24


def spread_order(labels: Rows) -> Rows:
    """A fixed shuffle in which every prefix holds the classes in about their true proportions."""
    generator = np.random.RandomState(0)  # its stream, unlike Generator's, is frozen across NumPy versions
    position = np.empty(len(labels))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        position[rows] = (generator.permutation(len(rows)) + generator.random_sample()) / len(rows)
    return np.argsort(position, kind="stable")


def draw(labels: Rows, count: int | None) -> Rows:
    """`count` rows over all classes, the same for every model and seed; a larger draw contains a smaller one."""
    return np.sort(spread_order(labels)[:count])


@dataclass(frozen=True)
class Split:
    """Some rows of an array of images (N, height, width, channels), which may be mapped from a file."""

    store: NDArray[np.uint8]
    rows: Rows
    labels: Rows
    # Images of one group, such as a patient, are never separated.
    groups: Rows

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Rows) -> Split:
        return Split(self.store, self.rows[rows], self.labels[rows], self.groups[rows])

    def hold_out(self, fraction: float) -> tuple[Split, Split]:
        """The rest, and a stratified draw of whole groups."""
        _, first, member_of, sizes = np.unique(self.groups, return_index=True, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            raise UserError("The data set has too few images or groups to make its missing splits.")
        order = spread_order(self.labels[first])
        count = 1 + np.searchsorted(sizes[order].cumsum()[:-2], round(fraction * len(self)))
        held = np.isin(member_of, order[:count])
        return self.take(np.flatnonzero(~held)), self.take(np.flatnonzero(held))

    def blocks(self) -> Iterator[NDArray[np.uint8]]:
        size = max(1, BLOCK_BYTES // self.store[0].nbytes)
        for start in range(0, len(self), size):
            yield self.store[self.rows[start : start + size]]


@dataclass(frozen=True)
class ImageSet:
    classes: tuple[str, ...]
    train: Split
    test: Split
    validation: Split | None = None
    notes: tuple[str, ...] = ()
    # A cached set's images are digested once, which saves reading all of them on every command.
    digests: NDArray[np.uint64] | None = None
    # Grey pictures are kept in one channel, even if their files have three.
    saved_in_colour: bool = False
    # Classes that the model has and the images have not
    spare_classes: int = 0

    @property
    def shape(self) -> tuple[int, int, int]:
        height, width, channels = self.train.store.shape[1:]
        return channels, height, width

    @cached_property
    def fingerprint(self) -> str:
        content = hashlib.sha256(str(self.shape).encode() + b"+" * self.spare_classes)
        for split in filter(None, (self.train, self.validation, self.test)):
            content.update(np.stack([split.labels, split.groups]).astype("<i8").tobytes())
            for block in split.blocks() if self.digests is None else [self.digests[split.rows]]:
                content.update(block.tobytes())
        return content.hexdigest()[:12]

    @cached_property
    def channel_statistics(self) -> tuple[list[float], list[float]]:
        """Mean and standard deviation of the training pixels, from exact counts."""
        channels = range(self.shape[0])
        counts = np.zeros((len(channels), 256))
        for block in self.train.blocks():
            counts += [np.bincount(block[..., channel].ravel(), minlength=256) for channel in channels]
        shares, levels = counts / counts.sum(1, keepdims=True), np.arange(256) / 255
        mean = shares @ levels
        std = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(1))
        return mean.round(6).tolist(), std.clip(min=1 / 255).round(6).tolist()

    def _with_splits(self, change: Callable[[Split], Split]) -> ImageSet:
        validation = self.validation and change(self.validation)
        return replace(self, train=change(self.train), test=change(self.test), validation=validation)

    def limited(self, count: int) -> ImageSet:
        return self._with_splits(lambda split: split.take(draw(split.labels, count)))

    def numbered_as(self, classes: Sequence[str]) -> ImageSet:
        """The same images in the same splits, with labels that count through `classes`."""
        for name in self.classes:
            if name not in classes:
                raise UserError(
                    f"dataset.classes lacks '{name}'. List every class, in the order of the model's outputs."
                )
        numbers = np.array([classes.index(name) for name in self.classes])
        renumbered = self._with_splits(lambda split: replace(split, labels=numbers[split.labels]))
        return replace(renumbered, classes=tuple(classes), spare_classes=len(classes) - len(self.classes))

    def noting(self, *notes: str) -> ImageSet:
        return replace(self, notes=(*self.notes, *notes))

    def training_and_validation(self, fraction: float) -> tuple[Split, Split]:
        return (self.train, self.validation) if self.validation else self.train.hold_out(fraction)
