"""Resolving `${…}`. OmegaConf takes milliseconds for a config, so it gets only what can matter, and each such once."""

import copy
import json
import re
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from adv_anfis.support.errors import UserError


def _involved(values: dict[str, Any], mentioned: set[str]) -> dict[str, Any]:
    """The values that hold a reference or are missing, and those that a reference may lead to."""
    kept = {}
    for key, value in values.items():
        if str(key) in mentioned or (not isinstance(value, dict) and re.search(r"\$\{|\?\?\?", str(value))):
            kept[key] = value
        elif isinstance(value, dict) and (inner := _involved(value, mentioned)):
            kept[key] = inner
    return kept


def _resolve(values: dict[str, Any]) -> Any:
    try:
        return OmegaConf.to_container(OmegaConf.create(values), resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} has no value. Add {error.full_key}=… to the command.") from None
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from None


def _merged(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return values | {
        key: _merged(values[key], change) if isinstance(values[key], dict) else change
        for key, change in changes.items()
    }


def resolved(values: dict[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    """`known` keeps answers from one call to the next."""
    references = " ".join(re.findall(r'\$\{(?:\\.|[^"\\])*', json.dumps(values, ensure_ascii=False, default=str)))
    involved = _involved(values, set(re.findall(r"[\w-]+", references)))
    if (key := repr(involved)) not in known:
        known[key] = _resolve(involved)
    return _merged(values, copy.deepcopy(known[key]))
