"""The user's own classes, plugged in through `_target_`."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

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
        return _defining_file(self.locate())

    def source_digest(self) -> str:
        """Editing the target's module, or one of the user's that it imports, makes a new run."""
        return _source_digest(self.locate())


def _defined(target: Callable[..., Any]) -> Callable[..., Any]:
    return _defined(target.func) if isinstance(target, partial) else inspect.unwrap(target)


def _defining_file(target: Callable[..., Any]) -> Path:
    return Path(inspect.getfile(_defined(target)))


@cache
def _source_digest(target: Callable[..., Any]) -> str:
    """Taken once for each target: an edit does not change the code that this process has imported."""
    file = _defining_file(target)
    others = {
        name: file_digest(path) for name, path in own_modules(_defined(target).__module__).items() if path != file
    }
    return (digest(file_digest(file), others) if others else file_digest(file))[:12]
