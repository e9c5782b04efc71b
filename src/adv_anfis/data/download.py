"""The paper's data sets, fetched once through torchvision and kept as NAME.npz."""

import http.client
import io
import shutil
import socket
import sys
import tempfile
from contextlib import nullcontext, redirect_stderr, suppress
from pathlib import Path
from typing import Any
from urllib.error import URLError
from urllib.request import urlopen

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
# How long a mirror may take to answer at all, and how long a transfer from one that did may stall
TIMEOUT_SECONDS, STALL_SECONDS = 10, 120


def _originals(source: Any) -> list[str]:
    return [source.mirrors[0] + name for name, _ in source.resources] if hasattr(source, "mirrors") else [source.url]


def _reach(source: Any) -> None:
    """Raises unless some mirror answers. torchvision has one timeout, which cannot tell a dead one from a slow one."""
    addresses = (
        [mirror + source.resources[0][0] for mirror in source.mirrors] if hasattr(source, "mirrors") else [source.url]
    )
    for address in addresses[:-1]:
        with suppress(OSError), urlopen(address, timeout=TIMEOUT_SECONDS):
            return
    urlopen(addresses[-1], timeout=TIMEOUT_SECONDS).close()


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
        socket.setdefaulttimeout(STALL_SECONDS)
        try:
            if not supplied.is_dir():
                _reach(source)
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
