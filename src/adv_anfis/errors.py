"""Faults that the user can mend."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Its message names the cause and the fix; the command line shows it without a traceback."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest valid choices, or all of them if none is near."""
    valid = sorted(choices)
    nearest = difflib.get_close_matches(word.lower().replace("-", "_"), valid, n=3)
    return f"Did you mean {' or '.join(nearest)}?" if nearest else f"Choose from: {', '.join(valid)}."
