"""The report's page."""

from collections.abc import Collection
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from adv_anfis.report.answers import left_out
from adv_anfis.report.contents import Contents
from adv_anfis.report.html import picture_uri, render
from adv_anfis.report.labels import Unit, by_dataset, dataset_name, full_name, model_name, title
from adv_anfis.report.method import method
from adv_anfis.report.paper import CREDIT
from adv_anfis.results.metrics import METRICS
from adv_anfis.results.narrowing import Wanted
from adv_anfis.results.outcomes import NORMALIZED_WARNING
from adv_anfis.results.plans import read_plans
from adv_anfis.results.store import explanation_path
from adv_anfis.results.study import Pool, Study

MOST_EXAMPLES = 6


def _examples_of(pool: Pool, unit: Unit) -> list[dict[str, str]]:
    run = pool.runs()[0]
    outcome = next((each for each in pool.assessments()[0].outcomes.values() if each.examples), None)
    kept: Any = outcome.examples if outcome else {}
    return [
        {
            "run": f"{full_name(pool.group)}, seed {run.seed}, on {title(run.setup['dataset'])}",
            "attack": f"{title(outcome.attack) if outcome else ''} at {unit(eps)}",
            "label": run.record.data.classes[kept["labels"][n]],
            "prediction": run.record.data.classes[kept["predictions"][n]],
            "clean": picture_uri(kept["clean"][n]),
            "change": picture_uri(127.5 + kept["change"][n]),
            "adversarial": picture_uri(kept["clean"][n] + kept["change"][n] / 127 * 255 * kept["largest_change"][n]),
        }
        for n, eps in enumerate(kept.get("eps", []))
    ]


def _examples(study: Study) -> list[dict[str, str]]:
    """Data sets take turns, and so do the models of each."""

    def in_turns[T](lists: list[list[T]]) -> list[T]:
        return [each for each in chain(*zip_longest(*lists)) if each]

    datasets = by_dataset(pool for threat in study.threats for pool in study.pools(threat)).values()
    return in_turns([in_turns([_examples_of(pool, Unit.of(own)) for pool in own]) for own in datasets])[:MOST_EXAMPLES]


def _heading(contents: Contents) -> str:
    groups, key = contents.study.groups, contents.question.key
    if len(groups) == 1:
        return f"{model_name(groups[0])} on {dataset_name(groups[0])}"
    subject = {"head": "the head", "model": "the backbone", "train": "the training"}.get(key, key)
    return f"Does {subject} change a model's robustness?" if contents.compared else "Robustness to adversarial attack"


def render_report(contents: Contents, folder: Path, files: Collection[str], wanted: Wanted) -> str:
    study, here = contents.study, folder.resolve()
    planned = [(cell.label, cell.state(study.results_dir)) for cell in read_plans(study.results_dir)[0]]
    pages = {run.path: explanation_path(study.results_dir, run.path).resolve() for run in study.runs}
    return render(
        "report.html",
        heading=_heading(contents),
        wanted=wanted,
        warnings=[*study.problems, *(f"{run.path}: {text}" for run in study.runs for text in run.record.warnings)],
        answers=contents.answers,
        left_out=list(left_out(study, contents.question)),
        unfinished=[(label, state) for label, state in planned if state != "done"],
        sections=dict(contents.sections),
        examples=_examples(study),
        explained={run: p.relative_to(here, walk_up=True).as_posix() for run, p in pages.items() if p.exists()},
        credit=CREDIT,
        normalized_warning=NORMALIZED_WARNING,
        method=method(study),
        metrics=METRICS.values(),
        data_files=[name for name in files if "/" not in name],
    )
