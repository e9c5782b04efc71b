"""Each run's own figures, from all the work that it has had: results.csv, curves.csv and per_class.csv."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adv_anfis.results.assessment import Assessment
from adv_anfis.results.keys import AXES, WORST, Attack, Basis, Setup
from adv_anfis.results.metrics import measured
from adv_anfis.results.outcomes import Outcome, per_class, verdict
from adv_anfis.results.reading import Run
from adv_anfis.results.study import Study
from adv_anfis.support.variants import differences, joined, spelled

RULE_USE = ("effective_rules", "frozen_accuracy", "rules_per_image", "frozen_changes")
type Row = dict[str, Any]


def _gain_over_pgd(assessment: Assessment, outcome: Outcome, step: int) -> float:
    """The share of all images that this attack breaks and PGD does not."""
    eps, others = outcome.eps[step], assessment.outcomes.values()
    pgd = [other.survived[other.eps.index(eps)] for other in others if other.traits.is_baseline and eps in other.eps]
    if not (pgd and assessment.is_pixel) or outcome.traits.is_baseline or outcome.traits.role == "other":
        return np.nan
    return float((np.all(pgd, axis=0) & ~outcome.survived[step]).mean())


def _settings(assessment: Assessment, attack: Attack, eps: float) -> Setup:
    if attack != WORST:
        return attack.settings
    # The worst case of two attacks is not the worst case of three.
    counted = sorted({each.attack for each in assessment.stored if each.attack.is_counted and eps in each.eps})
    named = [(f"{each.name}.{key}", value) for each in counted for key, value in each.settings.without("kind").items]
    named += [("of", each.name) for each in counted]
    return Setup() | {key: "+".join(dict.fromkeys(v for k, v in named if k == key)) for key, _ in named}


@dataclass(frozen=True)
class Rows:
    study: Study

    @cached_property
    def _samples(self) -> list[tuple[Run, Assessment, Row]]:
        """With the columns that name them."""
        apart = {run: group.apart for group in self.study.groups for run in group.runs.values()}
        samples = [(run, *sample) for run in self.study.runs for sample in run.samples]
        peers = [(run.setup.part("dataset"), protocol, norm) for run, protocol, norm, _ in samples]
        sizes = differences(peers, [{"eval.images": str(images)} for *_, images in samples])
        return [
            (
                run,
                run.on(Basis(run.samples[protocol, norm, images])),
                {"run": run.path, **{axis: run.setup[axis] for axis in AXES}, "seed": run.seed}
                | {"protocol": protocol, "norm": norm, "images": images}
                | {"variant": joined(spelled(apart[run].flat), f"norm={norm}" * (norm != "Linf"), size)},
            )
            for (run, protocol, norm, images), size in zip(samples, sizes, strict=True)
        ]

    def _results(self) -> Iterator[tuple[Row, Setup]]:
        for run, assessment, names in self._samples:
            record, classes = assessment.record, run.record.data.classes
            for attack, outcome in assessment.outcomes.items():
                for step, eps in enumerate(outcome.eps):
                    checks = (
                        verdict(outcome.findings[step]) if assessment.is_pixel else "not an L∞ robustness measurement"
                    )
                    row = names | {"attack": attack.name, "source": attack.source or np.nan, "eps": eps}
                    row |= outcome.metrics(step) | {"verdict": checks} | measured("run", run.record)
                    row |= {name: getattr(record.rules, name, None) for name in RULE_USE}
                    row |= {
                        "clamp_accuracy": record.clamp_accuracy,
                        "gain_over_pgd": _gain_over_pgd(assessment, outcome, step),
                    }
                    yield row | outcome.balanced_metrics(step, classes), _settings(assessment, attack, eps)

    def results(self) -> pd.DataFrame:
        found = list(self._results())
        # Each run counts once in what is usual, however many ε it has.
        kinds = list(dict.fromkeys((row["run"], row["protocol"], row["attack"], settings) for row, settings in found))
        named = dict(
            zip(kinds, differences([kind[1:3] for kind in kinds], [kind[3].flat for kind in kinds]), strict=True)
        )
        for row, settings in found:
            row["variant"] = joined(row["variant"], named[row["run"], row["protocol"], row["attack"], settings])
        table = pd.DataFrame([row for row, _ in found])
        return table.astype(dict.fromkeys([*RULE_USE, "clamp_accuracy"], float)) if found else table

    def curves(self) -> pd.DataFrame:
        return pd.DataFrame(
            names
            | {"curve_images": len(each.curve.rows), "largest_eps": each.radii[1]}
            | measured("curve", *each.radii)
            | {"trusted": each.evidence.trusts_radii}
            for _, each, names in self._samples
            if each.curve
        )

    def per_class(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"run": run.path, "norm": names["norm"], "eps": eps, "class": run.record.data.classes[label]}
            | {"images": (worst.labels == label).sum(), "clean_accuracy": per_class(worst.labels, worst.clean)[label]}
            | {"adversarial_accuracy": accuracy}
            for run, each, names in self._samples
            if (worst := each.outcomes.get(WORST)) and worst.is_imbalanced
            for step, eps in enumerate(worst.eps)
            if worst.is_defined(step)
            for label, accuracy in per_class(worst.labels, worst.survived[step]).items()
        )


def load_results(results_dir: str | PathLike[str] = "results/local") -> pd.DataFrame:
    """The rows of results.csv, one for each run, attack and ε, without writing a report."""
    study = Study.read(Path(results_dir).expanduser())
    for problem in study.problems:
        warnings.warn(problem, stacklevel=2)
    return Rows(study).results()
