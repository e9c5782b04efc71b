"""Running jobs in parallel through one of Hydra's launchers."""

import itertools
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout
from omegaconf import DictConfig
lazy import torch

from adv_anfis.config.compose import Composer
from adv_anfis.config.hydra_internals import hydra_launcher
from adv_anfis.config.overrides import quote
from adv_anfis.config.settings import Settings
from adv_anfis.experiment.cells import Cell
from adv_anfis.experiment.job import Job, planned
from adv_anfis.results.plans import PlannedCell
from adv_anfis.support.errors import describe_error
from adv_anfis.support.progress import log, show_messages

POLL_SECONDS = 2
Failures = dict[PlannedCell, str]


@cache
def _claim_slot(folder: Path, sweep: int) -> tuple[int, FileLock]:
    """The lowest number that no other living worker of this sweep holds. The cache keeps the lock alive."""
    for slot in itertools.count():
        with suppress(Timeout):
            (lock := FileLock(folder / f".worker-{sweep}-{slot}.lock", blocking=False)).acquire()
            return slot, lock
    raise AssertionError


@dataclass(frozen=True)
class _Task:
    """What a worker is sent. Settings travel as JSON, since a cell holds on to its data."""

    jobs: list[list[str]]
    with_transfer: bool
    # The GPUs of this machine to spread workers over; a cluster hands out its own
    gpus: int
    sweep: int

    def __call__(self, config: DictConfig) -> Failures:
        show_messages()
        cells = [Settings.model_validate_json(text) for text in self.jobs[config.job]]
        if self.gpus and cells[0].device in ("auto", "cuda"):
            slot, _ = _claim_slot(cells[0].results_dir / "sweeps", self.sweep)
            cells = [settings.model_copy(update={"device": f"cuda:{slot % self.gpus}"}) for settings in cells]
        return Job(tuple(map(Cell, cells)), self.with_transfer).run()


class Launcher:
    def __init__(self, composer: Composer, master: DictConfig, results_dir: Path, on_cpu: bool) -> None:
        self.composer, self.results_dir, self.gpus = composer, results_dir, 0
        self.words = list(master.hydra.overrides.task)
        folder = quote("hydra.sweep.dir", str(results_dir / "sweeps"))
        self.config = composer.load(*self.words, *master.hydra.overrides.hydra, folder)
        if "n_jobs" in self.config.hydra.launcher and not on_cpu:
            self.gpus = torch.cuda.device_count()
            if self.gpus and self.config.hydra.launcher.n_jobs == -1:
                self.config.hydra.launcher.n_jobs = self.gpus

    def run(self, jobs: Sequence[Job]) -> Failures:
        """A worker that dies takes the launch with it. Its jobs then get one more try alone; the others go on."""
        failures: Failures = {}
        with self._reporting_progress(jobs):
            while jobs:
                for entry in (planned(cell) for job in jobs for cell in job.cells):
                    if entry.state(self.results_dir) != "running":
                        entry.mark(self.results_dir, "missing")
                if (crash := self._launch(jobs, failures)) is None:
                    break
                waiting = [job for job in jobs if self._markers(job) == {"missing"}]
                for job in jobs:
                    if "running" in self._markers(job) and (again := self._launch([job], failures)):
                        self._fail(job, again, failures)
                if len(waiting) == len(jobs):
                    for job in waiting:
                        self._fail(job, crash, failures)
                    break
                jobs = waiting
        return failures

    def _markers(self, job: Job) -> set[str]:
        return {planned(cell).marker(self.results_dir)["state"] for cell in job.cells}

    def _fail(self, job: Job, cause: str, failures: Failures) -> None:
        for entry in map(planned, job.cells):
            if entry.state(self.results_dir) != "done":
                failures[entry] = f"Its process ended without a result. {cause}"
                entry.mark(self.results_dir, "failed", error=failures[entry])

    def _launch(self, jobs: Sequence[Job], failures: Failures) -> str | None:
        settings = [[cell.settings.model_dump_json(by_alias=True) for cell in job.cells] for job in jobs]
        task = _Task(settings, jobs[0].with_transfer, self.gpus, os.getpid())
        launcher = hydra_launcher(self.composer.loader, self.config, task)
        # joblib takes a worker that has loaded a second data set for one that leaks, and replaces it without harm.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        try:
            for result in launcher.launch([[*self.words, f"+job={number}"] for number in range(len(jobs))], 0):
                failures |= result.return_value
        except Exception as error:
            return describe_error(error).strip().splitlines()[0]
        return None

    @contextmanager
    def _reporting_progress(self, jobs: Sequence[Job]) -> Iterator[None]:
        entries, stop = [planned(cell) for job in jobs for cell in job.cells], threading.Event()

        def watch() -> None:
            reported = 0
            while not stop.wait(POLL_SECONDS):
                if (done := sum(entry.marker(self.results_dir)["state"] == "done" for entry in entries)) > reported:
                    log.info(f"[{(reported := done)}/{len(entries)} cells done]")

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            stop.set()
