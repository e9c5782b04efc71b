"""The `run` command."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from omegaconf import DictConfig

from adv_anfis.config.compose import Composer
from adv_anfis.experiment.cells import Cell, distinct_cells
from adv_anfis.experiment.fitting import forget_files
from adv_anfis.experiment.job import Job, mark_done, planned
from adv_anfis.experiment.recovery import recovery
from adv_anfis.experiment.stored_run import expand, remember
from adv_anfis.experiment.stored_work import StoredWork
from adv_anfis.experiment.summary import describe
from adv_anfis.results.plans import PlannedCell, write_plan
from adv_anfis.support.errors import UserError
from adv_anfis.support.progress import log, progress_bar
lazy from adv_anfis.accelerate.devices import choose_device
lazy from adv_anfis.experiment.launch import Launcher
lazy from adv_anfis.experiment.slurm import SlurmLauncher
lazy from adv_anfis.report import write_report

# Above this many cells, those that were finished earlier are counted but not printed again.
MOST_REPEATED = 12


def _show_plan(cells: Sequence[Cell], finished: int) -> None:
    axes: dict[str, list[str]] = {
        "data sets": [cell.settings.dataset.name for cell in cells],
        "backbones": [cell.settings.model.name for cell in cells],
        "heads": [cell.settings.head.name for cell in cells],
        "seeds": [str(cell.settings.seed) for cell in cells],
        "protocols": [cell.settings.protocol for cell in cells],
    }
    log.info(f"Plan: {len(cells)} cells on {len({cell.folder for cell in cells})} models; {finished} already done.")
    for name, values in axes.items():
        log.info(f"  {name}: {', '.join(dict.fromkeys(values))}")


def _unfinished_jobs(cells: Sequence[Cell]) -> list[Job]:
    # A run that this command adds would be one more source for a transfer.
    adds_sources = not all(cell.folder.record_path.exists() for cell in cells)
    finished, jobs = [], defaultdict(list)
    for cell in cells:
        if (work := StoredWork(cell, quiet=True)).is_complete and not (adds_sources and cell.needs_sources):
            finished.append(work)
        else:
            jobs[cell.folder].append(cell)
    if len(cells) > 1:
        _show_plan(cells, len(finished))
    for work in finished:
        mark_done(work)
        if len(cells) <= MOST_REPEATED:
            log.info(f"{work.cell.label} (stored)\n{describe(work)}")
    return [Job(tuple(shared)) for shared in jobs.values()]


def _run_here(jobs: Sequence[Job]) -> dict[PlannedCell, str]:
    for name in {cell.settings.device for job in jobs for cell in job.cells} - {"auto"}:
        choose_device(name)
    if len(jobs) == 1:
        return jobs[0].run()
    failures: dict[PlannedCell, str] = {}
    with progress_bar("sweep", len(jobs), "model") as bar:
        for number, job in enumerate(jobs, 1):
            log.info(f"[model {number}/{len(jobs)}]")
            failures |= job.run()
            bar.update()
    return failures


def _run_jobs(jobs: Sequence[Job], composer: Composer, master: DictConfig) -> dict[PlannedCell, str]:
    cells, target = [cell for job in jobs for cell in job.cells], master.hydra.launcher._target_
    launch = _run_here
    if not target.endswith(".BasicLauncher"):
        on_cpu = all(cell.settings.device == "cpu" for cell in cells)
        launcher = SlurmLauncher if target.endswith(".SlurmLauncher") else Launcher
        launch = launcher(composer, master, cells[0].settings.results_dir, on_cpu).run
    try:
        if len(jobs) > 1 and any(cell.needs_sources for cell in cells):
            # Every model must exist before any of them can be a source.
            launch([replace(job, with_transfer=False) for job in jobs])
        return launch(jobs)
    finally:
        recovery.end_command()


def _failure_message(failures: dict[PlannedCell, str], cells: int, results_dir: Path) -> str:
    entries = [f"{entry.label}: {cause}\n  log: {entry.log_path(results_dir)}" for entry, cause in failures.items()]
    return "\n".join([f"{len(failures)} of {cells} cells failed."] * (cells > 1) + entries)


def run(composer: Composer, words: Sequence[str], multirun: bool) -> None:
    forget_files()
    every_settings, master = expand(composer, words, multirun)
    results_dir = every_settings[0].results_dir
    if any(settings.results_dir != results_dir for settings in every_settings):
        raise UserError("One command writes to one results_dir.")
    cells = distinct_cells(every_settings)
    write_plan(results_dir, [planned(cell) for cell in cells])
    for cell in cells:
        remember(cell)

    jobs = _unfinished_jobs(cells)
    failures = _run_jobs(jobs, composer, master) if jobs else {}
    try:
        if len(failures) < len(cells):
            log.info(f"Report: {write_report(results_dir, every_settings[0].report)}")
    finally:
        if failures:
            raise UserError(_failure_message(failures, len(cells), results_dir))
