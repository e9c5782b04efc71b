"""An .npz of train_images, train_labels and the like, read in blocks so that it may exceed memory."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from adv_anfis.data.images import BLOCK_BYTES
from adv_anfis.data.pictures import MOST_PIXELS, choose_size, render, to_bytes, white_level
from adv_anfis.data.source import MOST_BYTES, SPLIT_NAMES, Decoded, Size, Source
from adv_anfis.support.errors import UserError
from adv_anfis.support.variants import in_natural_order

CHANNELS = (1, 3, 4)
MOST_LABEL_BYTES = 10**9


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except UserError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise UserError(f"{path} is damaged, or holds more than plain arrays ({error}). Save it anew.") from error


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    version = np.lib.format.read_magic(file)
    return (np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0)(file)


def _small_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    if archive.getinfo(f"{name}.npy").file_size > MOST_LABEL_BYTES:
        raise UserError(f"{archive.filename}: {name} unpacks to more than the limit of 1 GB.")
    with archive.open(f"{name}.npy") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _image_axes(path: Path, name: str, shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Where height, width and channels are in (N, ...); a grey set gets its channel axis last."""
    if len(shape) == 3 or (len(shape) == 4 and shape[3] in CHANNELS):
        return 1, 2, 3
    if len(shape) == 4 and shape[1] in CHANNELS:
        return 2, 3, 1
    raise UserError(f"{path}: {name} has shape {shape}; images are (N, height, width), with 1 or 3 channels if any.")


def _blocks(path: Path, name: str) -> Iterator[NDArray[Any]]:
    with _opened(path) as archive, archive.open(f"{name}.npy") as file:
        shape, fortran, dtype = _header(file)
        axes, image_bytes = _image_axes(path, name, shape), math.prod(shape[1:]) * dtype.itemsize
        step = max(1, shape[0] if fortran else BLOCK_BYTES // image_bytes)
        for start in range(0, shape[0], step):
            count = min(step, shape[0] - start)
            values = np.frombuffer(file.read(count * image_bytes), dtype)
            yield values.reshape((count, *shape[1:], 1)[:4], order="F" if fortran else "C").transpose(0, *axes)


def _decode(path: Path, names: list[str], shape: tuple[int, int, int], deep: bool, wanted: Size | None) -> Decoded:
    def blocks() -> Iterator[NDArray[Any]]:
        return (block for name in names for block in _blocks(path, name))

    def convert(block: NDArray[Any]) -> NDArray[np.uint8]:
        pixels = block if block.dtype == np.uint8 else to_bytes(block, white)
        if shape == (*size, channels):
            return pixels
        return np.stack([render(Image.fromarray(image.squeeze()), size, channels) for image in pixels])

    size, notes = choose_size([shape[:2]], wanted)
    channels, white = min(3, shape[2]), 255
    if deep:
        extremes = [(block.min(), block.max()) for block in blocks() if block.dtype != np.uint8]
        white, scaling = white_level(np.min(extremes), np.max(extremes))
        notes += scaling
    return Decoded((*size, channels), map(convert, blocks()), notes)


def _label_names(path: Path, labels: NDArray[Any], classes: list[str] | None) -> tuple[list[str], list[str]]:
    if labels.dtype.kind in "US":
        names = labels.astype(str).tolist()
        return names, classes if classes and set(names) <= set(classes) else in_natural_order(names)
    if labels.dtype.kind not in "biuf" or not np.array_equal(labels, np.rint(labels)) or labels.min() < 0:
        raise UserError(f"{path}: labels should be whole numbers from 0, or names.")
    numbers = labels.astype(np.int64)
    if classes is None:
        names = numbers.astype(str).tolist()
        return names, in_natural_order(names)
    if numbers.min() >= 1 and numbers.max() == len(classes):
        numbers -= 1
    if numbers.max() >= len(classes) or len(set(classes)) < len(classes):
        raise UserError(f"{path}: labels run to {numbers.max()}, but `classes` has {len(set(classes))} distinct names.")
    return [classes[number] for number in numbers], classes


def read_archive(path: Path) -> Source:
    with _opened(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
        prefixes = [prefix for prefix in SPLIT_NAMES if f"{prefix}_images" in keys]
        if "train" not in prefixes or any(f"{prefix}_labels" not in keys for prefix in prefixes):
            raise UserError(
                f"{path} holds {', '.join(keys)}; it needs train_images and train_labels, and so per split."
            )
        splits, labels, shapes, deep = [], [], set(), False
        for prefix in prefixes:
            name = f"{prefix}_images"
            with archive.open(f"{name}.npy") as file:
                shape, _, dtype = _header(file)
            height, width, channels = ((*shape, 1)[axis] for axis in _image_axes(path, name, shape))
            if dtype.kind not in "biuf":
                raise UserError(f"{path}: {name} should hold numbers, not {dtype}.")
            if not 0 < height * width <= MOST_PIXELS or math.prod(shape) * dtype.itemsize > MOST_BYTES:
                raise UserError(f"{path}: {name} is past the limit of {MOST_PIXELS:,} pixels an image or 1,000 GB.")
            column = _small_array(archive, f"{prefix}_labels")
            if column.shape not in (shape[:1], (shape[0], 1)):
                raise UserError(f"{path}: {prefix}_labels has shape {column.shape}; {shape[0]} images need one each.")
            splits += [SPLIT_NAMES[prefix]] * shape[0]
            labels.append(column.ravel())
            shapes.add((height, width, channels))
            deep |= dtype != np.uint8
        classes = _small_array(archive, "classes").astype(str).ravel().tolist() if "classes" in keys else None
    if len(shapes) > 1 or not splits:
        raise UserError(f"{path}: the splits should hold images of one shape, not {sorted(shapes)}.")
    names, classes = _label_names(path, np.concatenate(labels), classes)
    decode = partial(_decode, path, [f"{prefix}_images" for prefix in prefixes], shapes.pop(), deep)
    return Source(splits, names, classes, [path], decode)
