"""Tables, figures and a page, from the results folder alone. Nothing here needs torch, weights or data."""

import json
from contextlib import suppress
from pathlib import Path

from adv_anfis.config.settings import ReportSettings
from adv_anfis.report.contents import Contents
from adv_anfis.report.page import render_report
from adv_anfis.results.narrowing import Wanted
from adv_anfis.results.question import Question
from adv_anfis.results.study import Study
from adv_anfis.support.errors import UserError
from adv_anfis.support.files import locked, remove_partial_files, write_file
from adv_anfis.support.progress import log

MANIFEST = ".files.json"
MOST_ANSWERS_PRINTED = 9
AS_USUAL = ReportSettings()


def write_report(results_dir: Path, settings: ReportSettings = AS_USUAL, wanted: Wanted | None = None) -> Path:
    """Returns the page's path."""
    folder = settings.dir or results_dir / "report"
    if results_dir.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"report.dir={folder} holds the results folder. Give the report a folder of its own.")
    if not results_dir.is_dir():
        raise UserError(f"results_dir={results_dir} is not a folder. Make one with `python -m adv_anfis run`.")
    with locked(folder):
        study = Study.read(results_dir, wanted)
        for problem in study.problems:
            log.warning(problem)
        contents = Contents(study, Question.of(study.groups, settings.compare, settings.baseline))
        if settings.compare and not contents.compared:
            log.warning(f"No two stored runs differ in {settings.compare} alone and were attacked alike.")
        files = contents.files()
        files["index.html"] = render_report(contents, folder, files, wanted or {})
        remove_partial_files(folder)
        _remove_outdated(folder, set(files))
        write_file(folder / MANIFEST, json.dumps(sorted(files)))
        for name, content in files.items():
            write_file(folder / name, content, durable=False)
    for answer in contents.answers * (len(contents.answers) <= MOST_ANSWERS_PRINTED):
        lines = [answer.opening, answer.evidence, answer.next_step.text, *answer.next_step.commands]
        log.info("\n  ".join(filter(None, lines)))
    return folder / "index.html"


def _remove_outdated(folder: Path, current: set[str]) -> None:
    """Only what an earlier report wrote; the user's own files stay."""
    with suppress(FileNotFoundError, ValueError):
        outdated = set(json.loads((folder / MANIFEST).read_bytes())) - current
        for path in list(folder.rglob("*")):
            if path.relative_to(folder).as_posix() in outdated:
                path.unlink()
