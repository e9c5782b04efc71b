"""The user's images, decoded once into a file that is mapped, not loaded."""

import hashlib
import json
import math
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adv_anfis.config.training import DatasetSettings
from adv_anfis.data.images import ImageSet
from adv_anfis.data.source import Source, assemble
from adv_anfis.support.errors import UserError
from adv_anfis.support.files import locked, remove_partial_files, replacing, write_file
from adv_anfis.support.hashing import digest

# Raise it when decoding changes.
VERSION = 2


def write_rows(path: Path, count: int, blocks: Iterable[NDArray[np.generic]]) -> None:
    """An .npy file, written block by block."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        for block in blocks:
            if not file.tell():
                header = {"descr": block.dtype.str, "fortran_order": False, "shape": (count, *block.shape[1:])}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(block.tobytes())


def _pieces(store: NDArray[np.uint8]) -> list[NDArray[np.uint8]]:
    return np.array_split(store, 1 + len(store) // 64)


def _fill(folder: Path, source: Source, channels: int | None, stamp: str) -> None:
    decoded, count, images = source.checked_decode(), len(source.labels), folder / "images.npy"
    (folder / "index.json").unlink(missing_ok=True)
    remove_partial_files(folder)
    if (needed := count * math.prod(decoded.shape)) > shutil.disk_usage(folder).free:
        raise UserError(f"The images need {needed / 1e9:.1f} GB in {folder}. Free space, or set dataset.size.")
    write_rows(images, count, decoded.blocks)
    store = np.load(images, mmap_mode="r")
    # Grey pictures are often saved as colour files.
    if not channels and store.shape[3] == 3 and all((piece == piece[..., :1]).all() for piece in _pieces(store)):
        write_rows(images, count, (piece[..., :1] for piece in _pieces(store)))
        store = np.load(images, mmap_mode="r")
    digests = b"".join(hashlib.sha256(image).digest()[:8] for image in store)
    index = {"stamp": stamp, "notes": decoded.notes, "digests": digests.hex(), "channels": decoded.shape[2]}
    write_file(folder / "index.json", json.dumps(index))


def _open(folder: Path, stamp: str) -> tuple[NDArray[np.uint8], dict[str, Any]] | None:
    with suppress(FileNotFoundError, ValueError, EOFError):
        index = json.loads((folder / "index.json").read_bytes())
        if index["stamp"] == stamp:
            # Copy-on-write, because PyTorch wants its arrays writable.
            return np.load(folder / "images.npy", mmap_mode="c"), index
    return None


def cached(source: Source, path: Path, settings: DatasetSettings, data_dir: Path, imported: bool) -> ImageSet:
    # Each way of decoding has its own folder, since one sweep may map several at once.
    choices = (
        settings.model_dump(include={"channels", "white", "split_folders"}, exclude_defaults=True)
        | settings.named_splits
    )
    folder = data_dir / "cache" / digest(str(path.resolve()), settings.size, *sorted(choices.items()))[:12]
    statuses = ((str(file.absolute()), file.stat()) for file in source.files)
    stamp = digest(VERSION, [(name, status.st_size, status.st_mtime, status.st_ctime) for name, status in statuses])
    with locked(folder):
        if (opened := _open(folder, stamp)) is None:
            _fill(folder, source, settings.channels, stamp)
            opened = _open(folder, stamp)
    assert opened is not None
    store, index = opened
    images = assemble(
        source, store, index["notes"], np.frombuffer(bytes.fromhex(index["digests"]), np.uint64), imported
    )
    return replace(images, saved_in_colour=index["channels"] == 3)
