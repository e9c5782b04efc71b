"""What the user sees while waiting."""

import io
import logging
import sys
from typing import Any

from tqdm import tqdm

log = logging.getLogger("adv_anfis")


def progress_bar(description: str, total: int, unit: str, initial: int = 0) -> tqdm[Any]:
    """A bar with the time left, drawn only on a terminal."""
    return tqdm(desc=description, total=total, unit=unit, initial=initial, leave=False, disable=None)


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage())
        print(end="", flush=True)


def show_messages() -> None:
    """Print the log without tearing progress bars."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Output that Windows redirects to a file is in a code page without ε.
        sys.stdout.reconfigure(errors="backslashreplace")
    log.setLevel(logging.INFO)
    log.propagate = False
    if not any(isinstance(handler, _AboveBars) for handler in log.handlers):
        log.addHandler(_AboveBars())
