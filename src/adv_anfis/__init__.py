"""Does a neuro-fuzzy (ANFIS) head make a CNN more robust to adversarial attack?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adv_anfis.errors import UserError
    from adv_anfis.evaluation.api import Result, evaluate
    from adv_anfis.models.weights import load_model

__all__ = ["Result", "UserError", "evaluate", "load_model"]
_HOMES = {
    "Result": "evaluation.api",
    "UserError": "errors",
    "evaluate": "evaluation.api",
    "load_model": "models.weights",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that commands that need no torch start quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'adv_anfis' has no attribute '{name}'")
    return getattr(import_module(f"adv_anfis.{_HOMES[name]}"), name)
