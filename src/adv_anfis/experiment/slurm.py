"""A sweep as a SLURM array. Unlike joblib's workers, its jobs outlive each other and the command."""

import signal
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, override

import submitit
from hydra.core.utils import JobReturn

from adv_anfis.config.hydra_internals import submit_to_slurm
from adv_anfis.experiment.job import Job
from adv_anfis.experiment.launch import Failures, Launcher
from adv_anfis.experiment.slurm_queue import arrays_of, cancel, queued, wait_for
from adv_anfis.support.errors import UserError, describe_error
from adv_anfis.support.files import write_file
from adv_anfis.support.progress import log

TRIES = 2
Submitted = submitit.Job[JobReturn]


def _id_path(job: Job) -> Path:
    return job.cells[0].folder.path / "cells" / "slurm-job"


def _last_id(job: Job) -> str:
    return path.read_text() if (path := _id_path(job)).exists() else ""


def _result(submitted: Submitted) -> Failures | None:
    # Without that file, submitit would go on waiting.
    if not submitted.paths.result_pickle.exists():
        return None
    try:
        failures: Failures = submitted.task(0).result().return_value
    except Exception:
        return None
    return failures


@contextmanager
def _postponing_ctrl_c() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed: list[Any] = []
    handler = signal.signal(signal.SIGINT, lambda *arguments: pressed.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


def _cancel_own(own: set[str], others: set[str]) -> list[str]:
    """Sentences on what became of the jobs."""
    if own and cancel(own):
        said = [f"SLURM job {', '.join(arrays_of(own))} is cancelled."]
    else:
        said = [f"SLURM did not cancel the jobs; try: scancel {' '.join(arrays_of(own))}."] * bool(own)
    if others:
        said.append(f"An earlier command's jobs run on; to end them: scancel {' '.join(arrays_of(others))}.")
    return said


class SlurmLauncher(Launcher):
    @override
    def _see_through(self, jobs: Sequence[Job], failures: Failures) -> None:
        """Each round ends when all its jobs have left the queue. The next one takes those that left no result."""
        deaths = Counter[Path]()
        self._mark_missing(jobs)
        while jobs:
            last_ids = [_last_id(job) for job in jobs]
            others = queued(set(last_ids) - {""})
            due = [job for job, last in zip(jobs, last_ids, strict=True) if last not in others]
            jobs = [job for job, last in zip(jobs, last_ids, strict=True) if last in others]
            try:
                ended = self._round(due, others)
            except UserError as refusal:
                if not deaths:
                    raise
                ended = []
                for job in due:
                    self._fail(job, str(refusal), failures)
            for job, submitted in ended:
                if (result := _result(submitted)) is not None:
                    failures |= result
                    continue
                deaths[_id_path(job)] += 1
                cause = f"See SLURM job {submitted.job_id} in {submitted.paths.folder}"
                if deaths[_id_path(job)] < TRIES:
                    log.info(f"{job.cells[0].label} ended without a result, and gets one more try. {cause}")
                    jobs.append(job)
                else:
                    self._fail(job, cause, failures)
            jobs = [job for job in jobs if self._markers(job) != {"done"}]

    def _round(self, due: Sequence[Job], others: set[str]) -> list[tuple[Job, Submitted]]:
        """Submit what is due, and wait for it and for the jobs of other commands."""
        own: set[str] = set()
        try:
            # Jobs can be cancelled only once their ids are known.
            with _postponing_ctrl_c():
                pairs = list(zip(due, self._submit(due) if due else [], strict=True))
                own = {submitted.job_id for _, submitted in pairs}
                for job, submitted in pairs:
                    write_file(_id_path(job), submitted.job_id, durable=False)
            if own:
                log.info(f"Submitted {len(own)} to SLURM as job {', '.join(arrays_of(own))}. Ctrl-C cancels it.")
            if others:
                log.info(f"Waiting for {len(others)} of an earlier command: SLURM job {', '.join(arrays_of(others))}.")
            wait_for(own | others)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(*_cancel_own(own, others)) from None
        return pairs

    def _submit(self, jobs: Sequence[Job]) -> list[Submitted]:
        try:
            return submit_to_slurm(*self._prepare(jobs))
        except (RuntimeError, ValueError) as error:
            raise UserError(f"The jobs could not be submitted. {' '.join(describe_error(error).split())}") from error
