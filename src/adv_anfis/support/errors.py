"""Faults that the user can mend."""

import difflib
import errno
from collections.abc import Iterable


class UserError(ValueError):
    """Its message names the cause and the fix; the command line shows it without a traceback."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest valid choices, or all of them if none is near."""
    valid = sorted(choices)
    nearest = difflib.get_close_matches(word.lower().replace("-", "_"), valid, n=3)
    return f"Did you mean {' or '.join(nearest)}?" if nearest else f"Choose from: {', '.join(valid)}."


def describe_error(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        where = f" while writing {error.filename}" if error.filename else ""
        return f"The disk is full{where}. What was stored before is intact; free space and repeat the command."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"{type(error).__name__}: {error}"
