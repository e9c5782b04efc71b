"""SLURM's queue. submitit asks `sacct` instead, and so waits forever for a dead job where there is no accounting."""

import os
import subprocess
import time
from collections.abc import Iterable, Iterator

from adv_anfis.support.progress import log

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1.0, 30.0


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    # Such variables are filters, which would hide jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def _answers() -> Iterator[set[str]]:
    """The user's pending and running jobs, again and again, ever less often."""
    pause = FIRST_PAUSE_SECONDS
    while True:
        answer = _ask("squeue", "--me", "--all", "--array", "--noheader", "--format=%i")
        if answer.returncode == 0:
            yield set(answer.stdout.split())
        else:
            log.info(f"SLURM does not answer, and will be asked again: {answer.stderr.strip()}")
        time.sleep(pause)
        pause = min(1.1 * pause, LONGEST_PAUSE_SECONDS)


def queued(ids: set[str]) -> set[str]:
    return ids and ids & next(_answers())


def wait_for(ids: set[str]) -> None:
    next(answer for answer in _answers() if ids.isdisjoint(answer))


def arrays_of(ids: Iterable[str]) -> list[str]:
    return sorted({each.partition("_")[0] for each in ids})


def cancel(ids: set[str]) -> bool:
    return _ask("scancel", *arrays_of(ids)).returncode == 0
