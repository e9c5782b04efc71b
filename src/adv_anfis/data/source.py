"""What every kind of input is read into, and how that becomes a data set."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from adv_anfis.data.images import ImageSet, Split
from adv_anfis.support.errors import UserError
from adv_anfis.support.variants import in_natural_order

Size = tuple[int, int]
MOST_CLASSES = 1000
MOST_BYTES = 10**12
TEST_FRACTION = 0.2
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Decoded:
    """Images in the source's order, as blocks of (N, height, width, channels)."""

    shape: tuple[int, int, int]
    blocks: Iterator[NDArray[np.uint8]]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """One split, label and group per image; nothing is decoded until `decode` is called."""

    splits: Sequence[str]
    labels: Sequence[str]
    classes: Sequence[str]
    files: Sequence[Path]
    decode: Callable[[Size | None], Decoded]
    groups: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not 2 <= len(self.classes) <= MOST_CLASSES:
            raise UserError(f"A data set needs 2 to {MOST_CLASSES:,} classes; this one has {len(self.classes):,}.")
        trained = {label for label, split in zip(self.labels, self.splits, strict=True) if split == "train"}
        for label in in_natural_order(set(self.labels) - trained):
            raise UserError(f"The class '{label}' has no training images. Check its spelling in each split.")

    def checked_decode(self, size: Size | None) -> Decoded:
        decoded = self.decode(size)
        if (unpacked := len(self.labels) * int(np.prod(decoded.shape))) > MOST_BYTES:
            raise UserError(
                f"The images would unpack to {unpacked / 1e9:,.0f} GB; the limit is 1,000. Set dataset.size."
            )
        return decoded


def assemble(
    source: Source, store: NDArray[np.uint8], notes: Sequence[str] = (), digests: NDArray[np.uint64] | None = None
) -> ImageSet:
    numbers = {name: number for number, name in enumerate(source.classes)}
    rows = np.arange(len(store))
    groups = rows if source.groups is None else np.unique(source.groups, return_inverse=True)[1]
    everything = Split(store, rows, np.array([numbers[label] for label in source.labels]), groups)
    splits = np.array(source.splits)
    train, validation, test = (everything.take(rows[splits == name]) for name in ("train", "val", "test"))
    remarks = list(notes)
    if not test:
        train, test = train.hold_out(TEST_FRACTION)
        remarks.append(f"There is no test split: {len(test):,} images were drawn for it, by class, with a fixed seed.")
    if digests is not None:
        if not validation:
            remarks.append("There is no validation split: it is drawn from the training images in the same way.")
        if repeated := int(np.isin(digests[test.rows], digests[train.rows]).sum()):
            remarks.append(f"{repeated:,} of the {len(test):,} test images also occur in the training split.")
        if shared := len(np.intersect1d(train.groups, test.groups)):
            remarks.append(f"{shared:,} groups have images in both the training and the test split.")
    return ImageSet(tuple(source.classes), train, test, validation or None, tuple(remarks), digests)
