"""The user's own classes, plugged in through `_target_`."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hydra.utils import get_object
from pydantic import ConfigDict, Field

from adv_anfis.config.base import Schema
from adv_anfis.config.own_code import own_modules
from adv_anfis.support.errors import UserError, suggest
from adv_anfis.support.hashing import digest, file_digest


class Own(Schema):
    """Every key beside `_target_` and `name` is an argument of the target."""

    model_config = ConfigDict(extra="allow")

    target: str = Field(alias="_target_")
    name: str

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def locate(self) -> Callable[..., Any]:
        try:
            found: Callable[..., Any] = get_object(self.target)
        except (ImportError, ValueError) as error:
            raise UserError(
                f"_target_={self.target} cannot be imported ({error.__cause__ or error}). "
                "Run from the folder that holds its module, or add that folder to PYTHONPATH."
            ) from error
        if not callable(found):
            raise UserError(f"_target_={self.target} is neither a class nor a function.")
        return found

    def accepts(self, argument: str) -> bool:
        return argument in inspect.signature(self.locate()).parameters

    def check_arguments(self) -> None:
        parameters = inspect.signature(self.locate()).parameters
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            return
        for key in self.arguments.keys() - parameters.keys():
            raise UserError(f"{self.target} takes no argument '{key}'. {suggest(key, parameters)}")

    @property
    def source_file(self) -> Path:
        return _source_of(self.locate()).file

    def source_digest(self) -> str:
        """Editing the target's module, or one of the user's that it imports, makes a new run."""
        return _source_of(self.locate()).digest


class _Source(NamedTuple):
    module: str
    file: Path
    digest: str

    @classmethod
    def read(cls, module: str, file: Path) -> _Source:
        others = {name: file_digest(path) for name, path in own_modules(module).items() if path != file}
        return cls(module, file, (digest(file_digest(file), others) if others else file_digest(file))[:12])


# Read once for each target, since an edit does not change the code that this process has imported
_sources: dict[Callable[..., Any], _Source] = {}


def _source_of(target: Callable[..., Any]) -> _Source:
    if target not in _sources:
        defined = inspect.unwrap(target.func if isinstance(target, partial) else target)
        _sources[target] = _Source.read(defined.__module__, Path(inspect.getfile(defined)))
    return _sources[target]


def forget_edited_code() -> None:
    """In a process that runs several commands, such as a notebook's, the next one then imports it anew."""
    for target, source in list(_sources.items()):
        if not source.file.exists() or _Source.read(source.module, source.file) != source:
            del _sources[target]
            for name in own_modules(source.module):
                sys.modules.pop(name, None)
