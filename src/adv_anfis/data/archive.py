"""An .npz of images and labels, read in blocks so that it may exceed memory."""

import itertools
import math
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from adv_anfis.config.training import DatasetSettings
from adv_anfis.data.array_labels import as_column, as_text, label_names
from adv_anfis.data.images import BLOCK_BYTES
from adv_anfis.data.levels import Extremes, to_bytes, white_level
from adv_anfis.data.pictures import MOST_PIXELS, choose_size, render
from adv_anfis.data.source import MOST_BYTES, Decoded, Source
from adv_anfis.data.splits import SPLITS, UNDIVIDED, assign_splits, usual_split, words_of
from adv_anfis.support.errors import UserError

CHANNELS = (1, 3, 4)
MOST_LABEL_BYTES = 10**9
ROLES = {"images": "images?|imgs?|inputs|data|x", "labels": "labels?|targets?|y"}
CLASS_NAMES = ("classes", "class_names", "label_names", "target_names")


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except UserError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise UserError(f"{path} is damaged or no .npz file ({error}). Save it anew.") from error


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    version = np.lib.format.read_magic(file)
    return (np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0)(file)


def _small_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    if archive.getinfo(f"{name}.npy").file_size > MOST_LABEL_BYTES:
        raise UserError(f"{archive.filename}: {name} unpacks to more than the limit of 1 GB.")
    with archive.open(f"{name}.npy") as file:
        if _header(file)[2].hasobject:
            raise UserError(f"{archive.filename} holds more than plain arrays. Save {name} with .astype(str) or (int).")
        file.seek(0)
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


def _decode(
    path: Path, names: list[str], deep: list[str], shape: tuple[int, int, int], settings: DatasetSettings
) -> Decoded:
    def convert(block: NDArray[Any]) -> NDArray[np.uint8]:
        pixels = block if block.dtype == np.uint8 else to_bytes(block, white)
        if shape == (*size, channels):
            return pixels
        return np.stack([render(Image.fromarray(image.squeeze()), size, channels) for image in pixels])

    size, notes = choose_size([shape[:2]], settings.size)
    channels = settings.channels or min(3, shape[2])
    white, scaling = white_level([Extremes.of(name, _blocks(path, name)) for name in deep], settings.white)
    blocks = (convert(block) for name in names for block in _blocks(path, name))
    return Decoded((*size, channels), blocks, notes + scaling)


def _pair_arrays(path: Path, keys: list[str]) -> dict[str, dict[str, str]]:
    """For each split as the file calls it, the names of its images and labels: `x_train`, `testImages`, `labels`."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for key, (role, spelling) in itertools.product(keys, ROLES.items()):
        patterns = (
            rf"(?:{spelling})(?:[\W_]+(.+)|((?:train|val|test).*))?",
            rf"(?:(.+)[\W_]|((?:train|val|test)\w*?))(?:{spelling})",
        )
        if key in CLASS_NAMES or not (match := re.fullmatch("|".join(patterns), key, re.IGNORECASE)):
            continue
        split = "".join(match.groups(UNDIVIDED))
        if (other := found[split].setdefault(role, key)) != key:
            raise UserError(f"{path}: both {other} and {key} could be the {role} of '{split}'. Keep one.")
    # A lone array, such as image_ids, is no split unless its name says so.
    pairs = {split: pair for split, pair in found.items() if len(pair) == 2 or _is_split_word(split)}
    if not pairs or any(len(pair) < 2 for pair in pairs.values()):
        raise UserError(
            f"{path} holds {', '.join(keys)}; it needs train_images and train_labels, or x_train and y_train, "
            "and so per split."
        )
    return pairs


def _is_split_word(name: str) -> bool:
    return len(words_of(name)) == 1 and usual_split(name) is not None


def _image_shape(archive: zipfile.ZipFile, path: Path, name: str) -> tuple[int, tuple[int, int, int], np.dtype[Any]]:
    """The count, (height, width, channels) and type of an array of images, from its header alone."""
    with archive.open(f"{name}.npy") as file:
        shape, _, dtype = _header(file)
    if dtype.kind not in "biuf":
        raise UserError(
            f"{path}: {name} should hold numbers, not {dtype}. Bring the images to one size and stack them."
        )
    height, width, channels = ((*shape, 1)[axis] for axis in _image_axes(path, name, shape))
    if not 0 < height * width <= MOST_PIXELS or math.prod(shape) * dtype.itemsize > MOST_BYTES:
        raise UserError(f"{path}: {name} is past the limit of {MOST_PIXELS:,} pixels an image or 1,000 GB.")
    return shape[0], (height, width, channels), dtype


def read_archive(path: Path, settings: DatasetSettings) -> Source:
    with _opened(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
        pairs = _pair_arrays(path, keys)
        assigned, notes = assign_splits(pairs, settings, str(path))
        splits, labels, names, deep, shapes = [], [], [], [], set()
        for own in sorted(assigned, key=lambda own: (UNDIVIDED, *SPLITS).index(assigned[own])):
            pair = pairs[own]
            count, shape, dtype = _image_shape(archive, path, pair["images"])
            if count:
                labels.append(as_column(_small_array(archive, pair["labels"]), count, f"{path}: {pair['labels']}"))
                splits += [assigned[own]] * count
                names.append(pair["images"])
                deep += [pair["images"]] * (dtype != np.uint8)
                shapes.add(shape)
        class_key = next((key for key in CLASS_NAMES if key in keys), None)
        classes = as_text(_small_array(archive, class_key)) if class_key else None
    if len(shapes) != 1:
        raise UserError(f"{path}: the splits should hold images of one shape, not {sorted(shapes)}.")
    if unused := set(keys) - {class_key} - {key for pair in pairs.values() for key in pair.values()}:
        notes.append(f"These arrays are neither images nor labels, and were left out: {', '.join(sorted(unused))}.")
    decode = partial(_decode, path, names, deep, shapes.pop(), settings)
    return Source(splits, *label_names(path, np.concatenate(labels), classes), [path], decode, notes)
