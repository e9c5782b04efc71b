"""The tensors in a checkpoint that was saved elsewhere. Nothing here runs code from the file."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from adv_anfis.support.errors import UserError

HOW_TO_SAVE = "Save it with torch.save(model.state_dict(), path)."
# By their first bytes
UNREADABLE_FORMS = {
    b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19": (
        "is in the format of PyTorch before 1.6, which cannot be read without running code from it. If you trust it, "
        "convert it: torch.save(torch.load(path, 'cpu', weights_only=False), new_path)."
    ),
    b"version https://git-lfs": "is a Git LFS pointer, not the weights. Fetch them with `git lfs pull`.",
    b"PK": "is cut short. Copy or download it again.",
    b"": f"is damaged, or no PyTorch checkpoint. {HOW_TO_SAVE}",
}
DEEPEST = 4


class _Skipped:
    """Stands in for a NumPy value, without calling NumPy."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


class _Emptied:
    """Stands in for any other class or function: a mapping keeps its items, and nothing is imported or called."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


def _unpickled(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            start = file.read(32)
        raise UserError(f"{path} {next(cause for mark, cause in UNREADABLE_FORMS.items() if start.startswith(mark))}")
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins = [(_Skipped if name.startswith("numpy") else _Emptied, name) for name in foreign]
    with torch.serialization.safe_globals(list(stand_ins)):
        return torch.load(path, map_location="cpu", weights_only=True)


def _tensors(content: object, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Tensor]]:
    if isinstance(content, Tensor):
        yield place, content
    elif isinstance(content, Mapping) and len(place) < DEEPEST:
        for key, value in content.items():
            yield from _tensors(value, (*place, str(key)))


def read_checkpoint(path: Path) -> dict[tuple[str, ...], Tensor]:
    """Every tensor, by the keys that lead to it."""
    try:
        content = safetensors.torch.load_file(path) if path.suffix == ".safetensors" else _unpickled(path)
    except UserError:
        raise
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is cut short or no safetensors file ({error}). Copy or download it again.") from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged, or holds a program or more than tensors. {HOW_TO_SAVE}") from error
    if not (tensors := dict(_tensors(content))):
        raise UserError(f"{path} holds a whole pickled model, or no weights at all. {HOW_TO_SAVE}")
    return tensors
