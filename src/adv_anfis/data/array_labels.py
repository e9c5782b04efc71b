"""Labels as arrays hold them: numbers from 0 or 1, ±1, one-hot rows or text."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adv_anfis.data.source import with_numbers_alike
from adv_anfis.support.errors import UserError
from adv_anfis.support.variants import in_natural_order


def as_text(array: NDArray[Any]) -> list[str]:
    names: list[str] = (np.strings.decode(array) if array.dtype.kind == "S" else array.astype(str)).ravel().tolist()
    return names


def as_column(labels: NDArray[Any], count: int, name: str) -> NDArray[Any]:
    if labels.shape in ((count,), (count, 1), (1, count)):
        return np.array(as_text(labels)) if labels.dtype.kind == "S" else labels.ravel()
    if labels.ndim != 2 or len(labels) != count:
        raise UserError(f"{name} has shape {labels.shape}; there should be {count}, one per image.")
    if not (np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all()):
        raise UserError(f"{name} gives images several labels, or shares of them; they need one each.")
    return np.asarray(labels.argmax(1))


def label_names(path: Path, labels: NDArray[Any], classes: list[str] | None) -> tuple[list[str], list[str]]:
    """Each image's class, and all classes in their order."""
    if labels.dtype.kind == "U":
        names = with_numbers_alike(as_text(labels))
        return names, classes if classes and set(names) <= set(classes) else in_natural_order(names)
    is_whole = labels.dtype.kind in "biuf" and np.isfinite(labels).all() and np.array_equal(labels, np.rint(labels))
    if not is_whole or (labels.min() < 0 and not np.isin(labels, (-1, 1)).all()):
        raise UserError(f"{path}: labels should be whole numbers from 0, ±1 or names. Leave out unlabelled images.")
    numbers = labels.astype(np.int64)
    if classes is None:
        return as_text(numbers), as_text(np.unique(numbers))
    if numbers.min() >= 1 and numbers.max() == len(classes):
        numbers -= 1
    if numbers.max() >= len(classes) or len(set(classes)) < len(classes):
        raise UserError(f"{path}: labels run to {numbers.max()}, but `classes` has {len(set(classes))} distinct names.")
    return [classes[number] for number in numbers.clip(min=0)], classes
