"""The user's images, decoded once into a file that is mapped, not loaded."""

import hashlib
import json
import math
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from adv_anfis.data.images import ImageSet
from adv_anfis.data.source import Size, Source, assemble
from adv_anfis.support.errors import UserError
from adv_anfis.support.files import locked, remove_partial_files, replacing, write_file
from adv_anfis.support.hashing import digest

# Raise it when decoding changes.
VERSION = 1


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


def _fill(folder: Path, source: Source, size: Size | None, stamp: str) -> None:
    decoded, count, images = source.checked_decode(size), len(source.labels), folder / "images.npy"
    (folder / "index.json").unlink(missing_ok=True)
    remove_partial_files(folder)
    if (needed := count * math.prod(decoded.shape)) > shutil.disk_usage(folder).free:
        raise UserError(f"The images need {needed / 1e9:.1f} GB in {folder}. Free space, or set dataset.size.")
    write_rows(images, count, decoded.blocks)
    store = np.load(images, mmap_mode="r")
    # Grey pictures are often saved as colour files.
    if store.shape[3] == 3 and all((piece == piece[..., :1]).all() for piece in _pieces(store)):
        write_rows(images, count, (piece[..., :1] for piece in _pieces(store)))
        store = np.load(images, mmap_mode="r")
    digests = b"".join(hashlib.sha256(image).digest()[:8] for image in store)
    write_file(folder / "index.json", json.dumps({"stamp": stamp, "notes": decoded.notes, "digests": digests.hex()}))


def _open(folder: Path, source: Source, stamp: str) -> ImageSet | None:
    index = json.loads((folder / "index.json").read_bytes())
    if index["stamp"] != stamp:
        return None
    # Copy-on-write, because PyTorch wants its arrays writable.
    store = np.load(folder / "images.npy", mmap_mode="c")
    return assemble(source, store, index["notes"], np.frombuffer(bytes.fromhex(index["digests"]), np.uint64))


def cached(source: Source, path: Path, size: Size | None, data_dir: Path) -> ImageSet:
    folder = data_dir / "cache" / digest(str(path.resolve()), size)[:12]
    statuses = ((str(file.absolute()), file.stat()) for file in source.files)
    stamp = digest(VERSION, [(name, status.st_size, status.st_mtime, status.st_ctime) for name, status in statuses])
    with locked(folder):
        with suppress(FileNotFoundError, ValueError, EOFError):
            if images := _open(folder, source, stamp):
                return images
        _fill(folder, source, size, stamp)
        images = _open(folder, source, stamp)
    assert images is not None
    return images
