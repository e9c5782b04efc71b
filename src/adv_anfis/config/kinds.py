"""`kind: pgd` names `attacks/pgd.py`, which holds that choice's settings and code; so for heads and backbones.

Such a module imports torch lazily, so that checking settings and reading results stay quick.
"""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pydantic import BeforeValidator

from adv_anfis.config.base import Schema


@cache
def settings_class[T: Schema](package: str, base: type[T], kind: str) -> type[T] | None:
    name = f"adv_anfis.{package}.{kind}"
    members = vars(import_module(name)).values() if kind.isidentifier() and find_spec(name) else []
    own = (each for each in list(members) if isinstance(each, type) and each.__module__ == name)
    return next((each for each in own if issubclass(each, base) and {"kind", "target"} & set(each.model_fields)), None)


def kind_of(fields: dict[str, Any]) -> str:
    return "own" if "_target_" in fields else str(fields.get("kind"))


def chosen_from(package: str, base: type[Schema]) -> BeforeValidator:
    def read(value: object) -> object:
        if isinstance(value, base):
            return value
        if isinstance(value, dict) and (found := settings_class(package, base, kind_of(value))):
            return found.model_validate(value)
        raise ValueError("needs a _target_, or the kind of a built-in choice")

    return BeforeValidator(read)
