"""What every kind of input is read into, and how that becomes a data set."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from adv_anfis.data.images import ImageSet, Split
from adv_anfis.data.splits import SPLITS, UNDIVIDED
from adv_anfis.support.errors import UserError
from adv_anfis.support.variants import in_natural_order

Size = tuple[int, int]
MOST_CLASSES = 1000
MOST_BYTES = 10**12
TEST_FRACTION = 0.2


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
    decode: Callable[[], Decoded]
    # Notes end up in reports, so they name no image file.
    notes: Sequence[str] = ()
    groups: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not 2 <= len(self.classes) <= MOST_CLASSES:
            raise UserError(f"A data set needs 2 to {MOST_CLASSES:,} classes; this one has {len(self.classes):,}.")
        first = next(split for split in (UNDIVIDED, *SPLITS) if split in self.splits)
        trained = {label for label, split in zip(self.labels, self.splits, strict=True) if split == first}
        for label in in_natural_order(set(self.labels) - trained):
            kind = "validation" if first == "val" else "training"
            raise UserError(f"The class '{label}' has no {kind} images. Check its spelling in each split.")

    def checked_decode(self) -> Decoded:
        decoded = self.decode()
        if (unpacked := len(self.labels) * int(np.prod(decoded.shape))) > MOST_BYTES:
            raise UserError(
                f"The images would unpack to {unpacked / 1e9:,.0f} GB; the limit is 1,000. Set dataset.size."
            )
        return decoded


def with_numbers_alike(names: Iterable[str]) -> list[str]:
    """`1`, `01` and `1.0` are one name, in its shortest spelling."""
    values = [(name, re.sub(r"^\+?(-?)0*(\d+)([.,]0+)?$", r"\1\2", name)) for name in names]
    shortest = {value: name for name, value in sorted(set(values), key=lambda pair: (-len(pair[0]), pair))}
    return [shortest[value] for _, value in values]


def _divided(parts: dict[str, Split], imported: bool) -> tuple[Split, Split | None, Split, list[str]]:
    """Training, validation and test images, whichever of them the user has."""
    train, validation, test = map(parts.get, SPLITS)
    if imported and UNDIVIDED not in parts:
        if test:
            return train or validation or test, validation, test, []
        if validation:
            return train or validation, None, validation, ["There is no test split: the validation split is attacked."]
        raise UserError(
            "The data set has only a training split, and a model's training images flatter it. Add a val or test "
            "split; or, if the model has never seen these images, set dataset.test_split=. to attack them."
        )
    notes = []
    if len(parts) == 1:
        train, validation, test = *parts.values(), None, None
    elif not train:
        train, validation = validation, None
        notes.append("There is no training split: the validation split takes its place.")
    assert train
    if not test:
        train, test = train.hold_out(TEST_FRACTION)
        notes.append(f"There is no test split: {len(test):,} images were drawn for it, by class, with a fixed seed.")
        if imported:
            notes.append(
                "If the model was trained on them, its figures are too high. If not, dataset.test_split=. attacks all."
            )
    return train, validation, test, notes


def assemble(
    source: Source,
    store: NDArray[np.uint8],
    notes: Sequence[str] = (),
    digests: NDArray[np.uint64] | None = None,
    imported: bool = False,
) -> ImageSet:
    """`imported` says that the model was trained elsewhere, perhaps on the training split."""
    numbers = {name: number for number, name in enumerate(source.classes)}
    rows = np.arange(len(store))
    groups = rows if source.groups is None else np.unique(source.groups, return_inverse=True)[1]
    everything = Split(store, rows, np.array([numbers[label] for label in source.labels]), groups)
    splits = np.array(source.splits)
    parts = {name: everything.take(rows[splits == name]) for name in set(source.splits)}
    train, validation, test, on_splits = _divided(parts, imported)
    remarks = [*source.notes, *notes, *on_splits]
    if lone := [name for name, count in Counter(source.labels).items() if count == 1]:
        remarks.append(f"{len(lone):,} classes, such as '{lone[0]}', have a single image. Check their spelling.")
    if digests is not None and train is not test:
        if not validation and not imported:
            remarks.append("There is no validation split: it is drawn from the training images in the same way.")
        if repeated := int(np.isin(digests[test.rows], digests[train.rows]).sum()):
            remarks.append(f"{repeated:,} of the {len(test):,} test images also occur in the training split.")
        if shared := len(np.intersect1d(train.groups, test.groups)):
            remarks.append(f"{shared:,} groups have images in both the training and the test split.")
    return ImageSet(tuple(source.classes), train, test, validation, tuple(remarks), digests)
