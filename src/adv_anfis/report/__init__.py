"""Tables, figures and a page, from the results folder alone. Nothing here needs torch, weights or data."""

import json
from contextlib import suppress
from pathlib import Path

from adv_anfis.report.contents import build_contents
from adv_anfis.report.page import answers, render_report
from adv_anfis.report.study import read_study
from adv_anfis.support.errors import UserError
from adv_anfis.support.files import locked, remove_partial_files, write_file
from adv_anfis.support.progress import log

MANIFEST = ".files.json"
MOST_ANSWERS_PRINTED = 9


def write_report(results_dir: Path) -> Path:
    """Returns the page's path."""
    if not any(results_dir.glob("*/*/seed*/run.json")):
        raise UserError(f"results_dir={results_dir} holds no finished run. Make one with `python -m adv_anfis run`.")
    folder = results_dir / "report"
    with locked(folder):
        study = read_study(results_dir)
        for problem in study.problems:
            log.warning(problem)
        contents = build_contents(study)
        files = contents.files() | {"index.html": render_report(study, contents)}
        remove_partial_files(folder)
        _remove_outdated(folder, set(files))
        write_file(folder / MANIFEST, json.dumps(sorted(files)))
        for name, content in files.items():
            write_file(folder / name, content, durable=False)
    listed = [(backbone, answer) for backbone, found in answers(study, contents).items() for answer in found]
    for backbone, answer in listed if len(listed) <= MOST_ANSWERS_PRINTED else []:
        log.info(f"{backbone}: {answer.opening} {answer.evidence}")
    return folder / "index.html"


def _remove_outdated(folder: Path, current: set[str]) -> None:
    """Only what an earlier report wrote; the user's own files stay."""
    with suppress(FileNotFoundError, ValueError):
        outdated = set(json.loads((folder / MANIFEST).read_bytes())) - current
        for path in list(folder.rglob("*")):
            if path.relative_to(folder).as_posix() in outdated:
                path.unlink()
