"""The paper's data sets, fetched once through torchvision and kept as NAME.npz."""

import http.client
import io
import shutil
import socket
import sys
import tempfile
from contextlib import nullcontext, redirect_stderr
from pathlib import Path
from typing import Any
from urllib.error import URLError

import numpy as np
from torchvision import datasets

from adv_anfis.support.errors import UserError
from adv_anfis.support.files import locked, write_file
from adv_anfis.support.progress import log

SOURCES = {
    "mnist": datasets.MNIST,
    "fashion_mnist": datasets.FashionMNIST,
    "cifar10": datasets.CIFAR10,
    "cifar100": datasets.CIFAR100,
}
TIMEOUT_SECONDS = 5


def _originals(source: Any) -> list[str]:
    return [source.mirrors[0] + name for name, _ in source.resources] if hasattr(source, "mirrors") else [source.url]


def _fetch(source: Any, supplied: Path) -> dict[str, Any]:
    """Works in a fresh folder, since torchvision trusts whatever an interrupted attempt left unpacked."""
    with tempfile.TemporaryDirectory(dir=supplied.parent, prefix=".download") as root:
        archives = Path(root, source.__name__, "raw") if hasattr(source, "mirrors") else Path(root)
        if supplied.is_dir():
            shutil.copytree(supplied, archives, dirs_exist_ok=True)
        arrays: dict[str, Any] = {}
        for split in ("train", "test"):
            part = source(root, train=split == "train", download=True)
            arrays |= {f"{split}_images": np.asarray(part.data), f"{split}_labels": np.asarray(part.targets, np.uint8)}
        return arrays | {"classes": np.array(part.classes)}


def download(name: str, path: Path) -> None:
    source, supplied = SOURCES[name], path.with_suffix("")
    with locked(path.parent, name):
        if path.exists():
            return
        log.info(f"Downloading {name} into {path.parent}")
        timeout = socket.getdefaulttimeout()
        socket.setdefaulttimeout(TIMEOUT_SECONDS)
        try:
            with nullcontext() if sys.stderr.isatty() else redirect_stderr(io.StringIO()):
                arrays = _fetch(source, supplied)
        except (RuntimeError, ConnectionError, TimeoutError, http.client.HTTPException, URLError) as error:
            raise UserError(
                f"{name} could not be downloaded ({str(error).strip().splitlines()[-1]}). Try again, or put these "
                f"files into {supplied}:\n  " + "\n  ".join(_originals(source))
            ) from error
        finally:
            socket.setdefaulttimeout(timeout)
        np.savez(content := io.BytesIO(), **arrays)
        write_file(path, content.getvalue())
