"""Reading `key=value` words the way people type them."""

import math
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, ValueType
from hydra.errors import HydraException

from adv_anfis.support.errors import UserError

# These hold free text, in which Hydra's grammar would trip over accents, commas and equals signs.
TEXT_KEYS = ("results_dir", "data_dir", "weights", "weights_key", "dataset.path", "dataset.classes")
TEXT_ENDINGS = ("_column", "_split", ".sources", "report.dir", "report.baseline")


def _in_quotes(text: str) -> str:
    escaped = re.sub(r"(\\*)('|$)", lambda match: match[1] * 2 + ("\\'" if match[2] else ""), text)
    return f"'{escaped}'"


def quote(key: str, text: str) -> str:
    return f"{key}={_in_quotes(text)}"


def _quoted(word: str) -> str:
    key, _, value = word.partition("=")
    if "=" not in word or value == "null" or value.startswith(("'", '"')):
        return word
    if key.lstrip("+") in TEXT_KEYS or key.endswith(TEXT_ENDINGS):
        return quote(key, value)
    # Hydra would read the name 2024_01 as a number. Commas still make a sweep.
    if key.endswith(".name") and not value.startswith("choice("):
        return f"{key}={','.join(map(_in_quotes, value.split(',')))}"
    return word


def parse_overrides(words: Sequence[str]) -> list[Override]:
    parser, overrides = OverridesParser.create(), []
    for word in words:
        if "=" not in word and not word.startswith("~"):
            raise UserError(f"'{word}' is not of the form key=value. Quote a value that holds spaces.")
        try:
            overrides.append(parser.parse_override(_quoted(word)))
        except HydraException:
            key, _, value = word.partition("=")
            raise UserError(
                f"""'{word}' cannot be read. If the value is plain text, write "{key}='{value}'"."""
            ) from None
    return overrides


def count_of(override: Override) -> int:
    """How many values it sweeps over, without listing them."""
    sweep: Any = override.value()
    if override.value_type is ValueType.RANGE_SWEEP:
        if not sweep.step:
            raise UserError(f"'{override.input_line}' has a step of 0.")
        return max(0, math.ceil((sweep.stop - sweep.start) / sweep.step))
    return len(choices_of(override))


def choices_of(override: Override) -> list[str]:
    """One `key=value` for each value that the override sweeps over."""
    key = override.get_key_element()
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise UserError(f"'{override.input_line}' is not a list of values. Write them out, or use range(first,end).")
    return [f"{key}={value}" for value in override.sweep_string_iterator()]
