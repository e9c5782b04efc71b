"""Images and labels as a caller of `evaluate` has them: tensors, arrays, a Dataset or a DataLoader."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, RandomSampler, SubsetRandomSampler

from adv_anfis.data.array_labels import as_column
from adv_anfis.support.errors import UserError

ITEM_KEYS = (("pixel_values", "image", "images", "img", "x"), ("label", "labels", "target", "y"))


def _tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach()
    if isinstance(values, Image.Image):
        grey = values.mode in ("1", "L")
        return _tensor(np.atleast_3d(np.asarray(values.convert("L" if grey else "RGB")))).permute(2, 0, 1)
    if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor | Image.Image):
        return _joined([_tensor(value)[None] for value in values])
    if (array := np.asarray(values)).dtype.kind not in "biuf":
        raise UserError(
            f"Images and labels should be numbers, not {array.dtype}. Number the classes as the model does."
        )
    # PyTorch takes neither reversed nor read-only arrays.
    return torch.from_numpy(array if array.flags.writeable and min(array.strides, default=0) >= 0 else array.copy())


def _joined(batches: list[Tensor]) -> Tensor:
    if len(kinds := {(tuple(batch.shape[1:]), batch.dtype) for batch in batches}) != 1:
        raise UserError(f"There should be images, all of one size and type; found {sorted(map(str, kinds))[:2]}.")
    return torch.cat(batches)


def _items(data: Any) -> Iterable[Any]:
    if isinstance(data, DataLoader):
        if data.batch_size is None or isinstance(data.dataset, IterableDataset):
            return data
        # Outcomes follow the data set's order, whatever the loader shuffles or drops.
        rows = sorted(data.sampler) if isinstance(data.sampler, RandomSampler | SubsetRandomSampler) else data.sampler
        return DataLoader(
            data.dataset, data.batch_size, sampler=rows, collate_fn=data.collate_fn, num_workers=data.num_workers
        )
    if isinstance(data, Iterable) and not isinstance(data, Tensor | np.ndarray | str):
        return data
    if isinstance(data, Tensor | np.ndarray | str) or not hasattr(data, "__getitem__"):
        raise UserError("Give labels beside the images, or a DataLoader or Dataset of (image, label) pairs.")
    return (data[row] for row in range(len(data)))


def _as_batch(item: Any) -> tuple[Tensor, Tensor]:
    if isinstance(item, Mapping):
        item = [item[key] for keys in ITEM_KEYS for key in [key for key in keys if key in item][:1]]
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise UserError("Each item should be (image, label), or a dict with the keys 'image' and 'label'.")
    images, labels = _tensor(item[0]), _tensor(item[1])
    return (images, labels) if images.ndim == 4 else (images[None], labels[None])


def as_tensors(images: Any, labels: Any) -> tuple[Tensor, Tensor]:
    """Images as (N, channels, height, width), in uint8 or [0, 1], and a class number for each."""
    if labels is None:
        batches = [_as_batch(item) for item in _items(images)]
        images, labels = (_joined([batch[part] for batch in batches]) for part in (0, 1))
    images = _tensor(images)
    if images.ndim != 4 or not len(images):
        raise UserError(f"images should have the shape (N, channels, height, width), not {tuple(images.shape)}.")
    column = as_column(_tensor(labels).cpu().double().numpy(), len(images), "labels")
    if not np.array_equal(column, np.rint(column)):
        raise UserError(f"labels should be {len(images)} class numbers, one per image.")
    low, high = (float(extreme) for extreme in images.aminmax())
    if images.dtype != torch.uint8 and not (images.is_floating_point() and low >= 0 and high <= 1):
        advice = (
            "Divide them by 255"
            if low >= 0 and high > 16
            else "Make normalisation the model's first layer, or pass mean and std"
        )
        if low > -0.1 and 0 < high < 1.1:
            advice = "Clamp them"
        raise UserError(f"images run from {low:.3g} to {high:.3g}, but attacks need pixels in [0, 1]. {advice}.")
    return images, torch.tensor(column).long()
