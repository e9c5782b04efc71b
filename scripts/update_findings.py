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
from adv_anfis.report import contrasts, figures, labels, measurements, paper
from adv_anfis.report.drawing import styled, styles
from adv_anfis.report.table import Table
from adv_anfis.results.comparisons import compare
from adv_anfis.results.question import Question
from adv_anfis.results.study import Study

ROOT = Path(__file__).parents[1]
FINDINGS, PICTURE = ROOT / "docs" / "findings.md", ROOT / "docs" / "answer.png"
PIXEL = "pixel", "Linf"
# Every table starts from the paper's cells; its own settings override these.
PAPERS_CELLS = "train=standard", "head=fc,anfis", "head.variance_floor=1"


@cache
def narrowed(*words):
    """The study, and its comparisons by threat."""
    latest = {word.partition("=")[0]: word for word in (*PAPERS_CELLS, *words)}
    _, settings, wanted = report_request(Composer(), list(latest.values()))
    study = Study.read(ROOT / "results" / "reference", wanted)
    question = Question.of(study.groups, settings.compare or "head", settings.baseline)
    every = [contrasts.Labelled(comparison, question.key) for comparison in compare(study, question)]
    return study, {threat: [each for each in every if each.comparison.threat == threat] for threat in study.threats}


@cache
def tables(*words):
    study, compared = narrowed(*words)
    beside_paper = [paper.clean_table(study)]
    beside_paper += [t for number in paper.TABLES for t in paper.attack_tables(study, paper.NORMALIZED, number)[:1]]
    notes = " ".join(table.note for table in beside_paper)
    distances = {name: points for points, name in re.findall(r"Ours are (\S+) points .*? (Table \d)", notes)}
    found = [*beside_paper, Table.of("distances", "", [distances], names=0), measurements.rules_table(study)]
    found += [measurements.worst_table(*each) for each in labels.by_dataset(study.pools(PIXEL)).items()]
    found += [paper.claims_table(compared[paper.NORMALIZED])]
    found += [make(compared[PIXEL]) for make in (contrasts.dataset_table, contrasts.contrast_table) if compared[PIXEL]]
    return {table.name: table for table in found}


def filled(match):
    name, *words = shlex.split(match[1])
    wanted = next((word.removeprefix("rows=") for word in words if word.startswith("rows=")), "")
    table = tables(*(word for word in words if not word.startswith("rows=")))[name]
    rows = [row for row in table.rows if re.search(wanted, " ".join(getattr(cell, "text", cell) for cell in row))]
    paragraphs = replace(table, rows=rows).markdown().strip().split("\n\n")
    body_and_footnotes = [paragraph for paragraph in paragraphs if paragraph.startswith(("|", "<sup>"))]
    return "\n\n".join([f"<!-- {match[1]} -->", *body_and_footnotes, "<!-- end -->"])


def findings():
    return re.sub(r"<!-- (.*?) -->.*?<!-- end -->", filled, FINDINGS.read_text(), flags=re.DOTALL)


def picture():
    study, compared = narrowed()
    with styled():
        return figures.forest(compared[PIXEL], styles(study.groups)).png


if __name__ == "__main__":
    FINDINGS.write_text(findings())
    PICTURE.write_bytes(picture())
