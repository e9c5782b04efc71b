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
from hydra.plugins.launcher import Launcher as HydraLauncher
from omegaconf import DictConfig
lazy import torch

from adv_anfis.config.compose import Composer
from adv_anfis.config.hydra_internals import hydra_launcher
from adv_anfis.config.overrides import quote
from adv_anfis.config.settings import Settings
from adv_anfis.experiment.cells import Cell
from adv_anfis.experiment.job import Job, planned
from adv_anfis.results.plans import PlannedCell
from adv_anfis.support.errors import UserError, describe_error
from adv_anfis.support.progress import log, show_messages
lazy from adv_anfis.accelerate.devices import choose_device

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


def _count_gpus() -> int:
    """Those that the driver offers. Neither call makes a CUDA context; whether a card works, its worker finds out."""
    with warnings.catch_warnings(action="ignore"):
        return torch.cuda.device_count() if torch.cuda.is_available() else 0


@cache
def _is_usable(device: str) -> bool:
    """Asked once, so that a worker keeps its GPU after a fatal error."""
    try:
        choose_device(device)
    except UserError:
        return False
    return True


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
        cells = [Cell(self._placed(Settings.model_validate_json(text))) for text in self.jobs[config.job]]
        return Job(tuple(cells), self.with_transfer).run()

    def _placed(self, settings: Settings) -> Settings:
        """On this worker's GPU. If that is unusable the setting stands: `auto` then takes the CPU, and `cuda` fails."""
        if self.gpus and settings.device in ("auto", "cuda"):
            slot, _ = _claim_slot(settings.results_dir / "sweeps", self.sweep)
            if _is_usable(device := f"cuda:{slot % self.gpus}"):
                return settings.model_copy(update={"device": device})
        return settings


class Launcher:
    def __init__(self, composer: Composer, master: DictConfig, results_dir: Path, on_cpu: bool) -> None:
        self.composer, self.results_dir, self.gpus = composer, results_dir, 0
        self.words = list(master.hydra.overrides.task)
        folder = quote("hydra.sweep.dir", str(results_dir / "sweeps"))
        self.config = composer.load(*self.words, *master.hydra.overrides.hydra, folder)
        if "n_jobs" in self.config.hydra.launcher and not on_cpu:
            self.gpus = _count_gpus()
            if self.gpus and self.config.hydra.launcher.n_jobs == -1:
                self.config.hydra.launcher.n_jobs = self.gpus

    def run(self, jobs: Sequence[Job]) -> Failures:
        failures: Failures = {}
        with self._reporting_progress(jobs):
            self._see_through(jobs, failures)
        return failures

    def _see_through(self, jobs: Sequence[Job], failures: Failures) -> None:
        """A worker that dies takes the launch with it. Its jobs then get one more try alone; the others go on."""
        while jobs:
            self._mark_missing(jobs)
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

    def _mark_missing(self, jobs: Sequence[Job]) -> None:
        for entry in (planned(cell) for job in jobs for cell in job.cells):
            if entry.state(self.results_dir) != "running":
                entry.mark(self.results_dir, "missing")

    def _markers(self, job: Job) -> set[str]:
        return {planned(cell).marker(self.results_dir)["state"] for cell in job.cells}

    def _fail(self, job: Job, cause: str, failures: Failures) -> None:
        for entry in map(planned, job.cells):
            if entry.state(self.results_dir) != "done":
                failures[entry] = f"Its process ended without a result. {cause}"
                entry.mark(self.results_dir, "failed", error=failures[entry])

    def _prepare(self, jobs: Sequence[Job]) -> tuple[HydraLauncher, list[list[str]]]:
        """Hydra's launcher, and the overrides of each job."""
        settings = [[cell.settings.model_dump_json(by_alias=True) for cell in job.cells] for job in jobs]
        task = _Task(settings, jobs[0].with_transfer, self.gpus, os.getpid())
        overrides = [[*self.words, f"+job={number}"] for number in range(len(jobs))]
        return hydra_launcher(self.composer.loader, self.config, task), overrides

    def _launch(self, jobs: Sequence[Job], failures: Failures) -> str | None:
        launcher, overrides = self._prepare(jobs)
        # joblib takes a worker that has loaded a second data set for one that leaks, and replaces it without harm.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        try:
            for result in launcher.launch(overrides, 0):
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
