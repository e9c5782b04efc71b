"""Refresh the tables in docs/findings.md, and the README's picture, from results/reference.

A table stands between `<!-- NAME SETTINGS... -->` and `<!-- end -->`. NAME is its name in a report, and SETTINGS are
those of the `report` command; `rows=REGEX` keeps only some rows. The prose around the tables is yours to revise.
"""

import re
import shlex
from dataclasses import replace
from functools import cache
from pathlib import Path

from adv_anfis.config.compose import Composer
from adv_anfis.config.report import report_request
from adv_anfis.report.contents import Contents
from adv_anfis.report.table import Entry, Table
from adv_anfis.results.question import Question
from adv_anfis.results.study import Study

ROOT = Path(__file__).parents[1]
FINDINGS, PICTURE = ROOT / "docs" / "findings.md", ROOT / "docs" / "answer.png"
# Every table starts from the paper's cells; its own settings override these.
PAPERS_CELLS = "train=standard", "head=fc,anfis", "head.variance_floor=1"


@cache
def contents(*words):
    latest = {word.partition("=")[0]: word for word in (*PAPERS_CELLS, *words)}
    _, settings, wanted = report_request(Composer(), list(latest.values()))
    study = Study.read(ROOT / "results" / "reference", wanted)
    return Contents(study, Question.of(study.groups, settings.compare or "head", settings.baseline))


def table_named(name, report):
    if name != "distances":
        return {item.name: item for item in report.items if isinstance(item, Table)}[name]
    distances = {title: Entry.number(own[0].distance) for title, own in report.sections.items() if "Table" in title}
    return Table.of(name, "", [distances], names=0)


def filled(match):
    name, *words = shlex.split(match[1])
    wanted = next((word.removeprefix("rows=") for word in words if word.startswith("rows=")), "")
    table = table_named(name, contents(*(word for word in words if not word.startswith("rows="))))
    rows = [row for row in table.rows if re.search(wanted, " ".join(getattr(cell, "text", cell) for cell in row))]
    paragraphs = replace(table, rows=rows).markdown().strip().split("\n\n")
    body_and_footnotes = [paragraph for paragraph in paragraphs if paragraph.startswith(("|", "<sup>"))]
    return "\n\n".join([f"<!-- {match[1]} -->", *body_and_footnotes, "<!-- end -->"])


def findings():
    return re.sub(r"<!-- (.*?) -->.*?<!-- end -->", filled, FINDINGS.read_text(), flags=re.DOTALL)


def picture():
    return next(item for item in contents().items if item.name == "pixel-forest").png


if __name__ == "__main__":
    FINDINGS.write_text(findings())
    PICTURE.write_bytes(picture())
