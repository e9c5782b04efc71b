"""Writing files so that no reader ever sees half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from adv_anfis.support.progress import log

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str, durable: bool = True) -> None:
    """A durable file also survives a power cut, which is not worth the wait for one that can be regenerated."""
    try:
        with replacing(path) as temporary, temporary.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def locked(folder: Path, name: str = "") -> Iterator[None]:
    """Exclusive use of a folder, or of one thing in it. The system frees the lock when its holder dies."""
    folder.mkdir(parents=True, exist_ok=True)
    if is_locked(folder, name):
        log.info(f"Waiting for another process that is working on {folder / name}")
    with FileLock(folder / f".{name}.lock"):
        yield


def is_locked(folder: Path, name: str = "") -> bool:
    path = folder / f".{name}.lock"
    if not path.exists():
        return False
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed writer left. The caller holds the folder's lock."""
    for path in folder.rglob(f".*{PARTIAL}"):
        path.unlink()
