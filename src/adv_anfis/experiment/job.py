"""A job: the cells that share one trained model. It records its own failures, so that the rest of a sweep goes on."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from adv_anfis.experiment.cells import Cell
from adv_anfis.experiment.recovery import recovery
from adv_anfis.experiment.stored_work import StoredWork
from adv_anfis.experiment.summary import describe
from adv_anfis.results.plans import PlannedCell
from adv_anfis.support.errors import UserError, describe_error
from adv_anfis.support.files import locked
from adv_anfis.support.progress import log


def planned(cell: Cell) -> PlannedCell:
    run = cell.folder.path.relative_to(cell.settings.results_dir).as_posix()
    return PlannedCell(cell.label, run, cell.name)


def mark_done(work: StoredWork) -> None:
    cell, results_dir = work.asked, work.cell.settings.results_dir
    paths = [work.cell.folder.record_path, *map(work.path, work.request.keys)]
    files = [path.relative_to(cell.folder.path, walk_up=True).as_posix() for path in paths]
    if planned(cell).marker(results_dir) != {"state": "done", "files": files, "error": ""}:
        planned(cell).mark(results_dir, "done", files)


class _LogFile(logging.Handler):
    """A full disk is reported once, by whatever was being stored, and not for each line of the log."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    def append(self, text: str) -> None:
        with suppress(OSError), self.path.open("a", encoding="utf-8") as file:
            print(text, file=file)

    def emit(self, record: logging.LogRecord) -> None:
        self.append(record.getMessage())


@contextmanager
def _logging_to(handler: _LogFile) -> Iterator[None]:
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


@dataclass(frozen=True)
class Job:
    cells: tuple[Cell, ...]
    with_transfer: bool = True

    def run(self) -> dict[PlannedCell, str]:
        """The cells that failed, each with its cause."""
        failures: dict[PlannedCell, str] = {}
        for cell in self.cells:
            entry, results_dir = planned(cell), cell.settings.results_dir
            log_file = _LogFile(entry.log_path(results_dir))
            try:
                # Another protocol would only repeat a training that has just failed.
                if failures and not cell.folder.record_path.exists():
                    raise UserError(next(iter(failures.values())))
                with locked(cell.folder.path), locked(log_file.path.parent, entry.name), _logging_to(log_file):
                    entry.mark(results_dir, "running")
                    log.info(cell.label)
                    work = recovery.run_cell(cell, self.with_transfer)
                    if self.with_transfer:
                        mark_done(work)
                        log.info(describe(work))
                    else:
                        entry.mark(results_dir, "missing")
            except Exception as error:
                failures[entry] = describe_error(error)
                with suppress(OSError):
                    entry.mark(results_dir, "failed", error=failures[entry])
                log_file.append(traceback.format_exc())
        return failures
