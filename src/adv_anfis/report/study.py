"""A results folder as labelled tables of runs, attack outcomes and curves."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adv_anfis.report.labels import title
from adv_anfis.results.curves import area, median_radius
from adv_anfis.results.evidence import Evidence
from adv_anfis.results.outcomes import Outcome, per_class
from adv_anfis.results.reading import Run, read_runs
from adv_anfis.results.store import StoredOutcome
from adv_anfis.support.errors import UserError
from adv_anfis.support.variants import Flat, differences, flatten, joined, qualified

# Their defaults follow the data set, so they are compared only within one.
PER_DATASET = ("train.crop", "train.flip", "train.adversary.eps")
ROW_COLUMNS = [
    *("run", "protocol", "norm", "attack", "source", "eps", "images", "clean_accuracy", "adversarial_accuracy"),
    *("robustness_ratio", "attack_success_rate", "verdict", "gain_over_pgd", "effective_rules", "frozen_accuracy"),
    *("rules_per_image", "frozen_changes"),
    *("clamp_accuracy", "balanced_clean_accuracy", "balanced_adversarial_accuracy", "weakest_class"),
    *("weakest_class_accuracy", "imbalanced", "per_class", "attack_settings"),
]
CURVE_COLUMNS = ["run", "norm", "images", "curve_images", "radii", "trusted", "largest_eps", "median_radius"]


@dataclass(frozen=True)
class Study:
    """`dataset`, `model`, `head` and `attack` are plain names; the same with `_label` tell all variants apart.

    `recipe` names how a run's training differs from others', and `condition` adds how its evaluation does.
    """

    results_dir: Path
    stored: list[Run]
    runs: pd.DataFrame
    rows: pd.DataFrame
    curves: pd.DataFrame
    problems: list[str]

    @property
    def models(self) -> pd.DataFrame:
        """The runs, for tables in which only their training matters."""
        return self.runs.assign(condition=self.runs["recipe"])


def _settings(run: Run) -> Flat:
    key = run.record.run.identity()
    train = key["train"] or {"name": "imported"}
    sources = {
        f"{part}.source" if part != "weights" else "train.weights": code for part, code in key["sources"].items()
    }
    parts = {"dataset": key["dataset"], "model": key["model"], "head": key["head"]}
    return flatten(parts | {"train": train | {"version": key["version"]}}, "") | sources


def _run_table(runs: list[Run]) -> pd.DataFrame:
    settings = [_settings(run) for run in runs]
    table = pd.DataFrame(
        {
            "run": [run.path for run in runs],
            "seed": [run.record.run.seed for run in runs],
            "test_accuracy": [run.record.test_accuracy for run in runs],
            "test_images": [run.record.data.sizes["test"] for run in runs],
            "settings": settings,
        }
    )
    named = {}
    for axis in ("dataset", "model", "head", "train"):
        table[axis] = [flat[f"{axis}.name"] for flat in settings]
        own = [
            {k: v for k, v in flat.items() if k.startswith(f"{axis}.") and k not in PER_DATASET} for flat in settings
        ]
        named[axis] = differences(table[axis].tolist(), own)
    for axis in ("dataset", "model", "head"):
        details = (text.replace(f"{axis}.", "") for text in named[axis])
        table[f"{axis}_label"] = list(map(qualified, map(title, table[axis]), details, strict=True))
    local = [{key: flat[key] for key in PER_DATASET if key in flat} for flat in settings]
    local_names = differences(list(zip(table["dataset_label"], table["train"], strict=True)), local)
    recipes = [f"train={name}" if table["train"].nunique() > 1 else "" for name in table["train"]]
    table["recipe"] = list(map(joined, recipes, named["train"], local_names, strict=True))
    table["variant"] = list(map(joined, named["dataset"], named["model"], named["head"], table["recipe"], strict=True))
    return table


def _attack_settings(stored: StoredOutcome, prefix: str = "") -> Flat:
    key = stored.record.key
    own = {} if key.name == "escalation" else {k: v for k, v in key.attack.items() if k not in ("name", "weights")}
    return flatten(own | {"version": key.version}, prefix)


def _worst_settings(units: list[StoredOutcome], eps: float) -> Flat:
    """The worst case of two attacks is not the worst case of three."""
    counted = [unit for unit in units if unit.outcome.traits.role == "standard" and eps in unit.outcome.eps]
    values: dict[str, set[str]] = defaultdict(set)
    for unit in counted:
        values["of"].add(unit.outcome.attack)
        for key, value in _attack_settings(unit, f"{unit.outcome.attack}.").items():
            values[key].add(value)
    return {key: "+".join(sorted(found)) for key, found in values.items()}


def _gain_over_pgd(outcome: Outcome, step: int, outcomes: list[Outcome]) -> float:
    """The share of all images that this attack breaks and PGD does not."""
    eps = outcome.eps[step]
    pgd = [other.survived[other.eps.index(eps)] for other in outcomes if other.traits.is_baseline and eps in other.eps]
    if not pgd or outcome.traits.is_baseline or outcome.traits.role == "other":
        return np.nan
    return float((np.all(pgd, axis=0) & ~outcome.survived[step]).mean())


def _rows_of_one_sample(run: Run, units: list[StoredOutcome]) -> Iterator[dict[str, Any]]:
    first, classes = units[0].record, run.record.data.classes
    outcomes = [unit.outcome for unit in units]
    is_pixel, imbalanced = first.key.protocol == "pixel", outcomes[0].is_imbalanced
    shared = {
        "run": run.path,
        "protocol": first.key.protocol,
        "norm": first.key.norm,
        **{
            name: getattr(first.rules, name, np.nan)
            for name in ("effective_rules", "frozen_accuracy", "rules_per_image", "frozen_changes")
        },
        "clamp_accuracy": np.nan if first.clamp_accuracy is None else first.clamp_accuracy,
        "imbalanced": imbalanced,
    }
    for position, outcome in enumerate(
        Evidence(outcomes, _curve(run, first.key.norm, first.key.images)).with_worst if is_pixel else outcomes
    ):
        unit = units[position] if position < len(units) else None
        for step, row in enumerate(outcome.summary()):
            yield {
                **shared,
                **row,
                **outcome.balanced_metrics(step, classes),
                **({} if is_pixel else {"verdict": "not an L∞ robustness measurement"}),
                "source": unit.record.key.source if unit else None,
                "gain_over_pgd": _gain_over_pgd(outcome, step, outcomes) if is_pixel else np.nan,
                "per_class": _per_class(outcome, step, classes) if imbalanced and not unit else [],
                "attack_settings": _attack_settings(unit) if unit else _worst_settings(units, outcome.eps[step]),
            }


def _per_class(outcome: Outcome, step: int, classes: tuple[str, ...]) -> list[tuple[str, int, float, float]]:
    clean, attacked = per_class(outcome.labels, outcome.clean), per_class(outcome.labels, outcome.survived[step])
    counts = np.bincount(outcome.labels)
    return [
        (classes[label], counts[label], clean[label], attacked[label]) for label in clean if outcome.is_defined(step)
    ]


def _samples(run: Run) -> dict[tuple[str, str, int], list[StoredOutcome]]:
    """A run's attacks, by protocol, norm and number of images."""
    samples = defaultdict(list)
    for stored in run.attacks:
        key = stored.record.key
        samples[key.protocol, key.norm, key.images].append(stored)
    return dict(sorted(samples.items()))


def _curve(run: Run, norm: str, images: int) -> Outcome | None:
    """The largest curve stands for the smaller ones, which it contains."""
    curves = [curve for curve in run.curves if curve.record.key.norm == norm and curve.record.key.images <= images]
    return max(curves, key=lambda each: (each.record.key.version, each.record.key.images)).outcome if curves else None


def _curve_rows(run: Run) -> Iterator[dict[str, Any]]:
    for (protocol, norm, images), units in _samples(run).items():
        if protocol == "pixel" and (curve := _curve(run, norm, images)):
            evidence = Evidence([unit.outcome for unit in units], curve)
            radii, trusted = evidence.radii, evidence.trusts_radii
            on_test = np.full(run.record.data.sizes["test"], np.nan)
            on_test[curve.rows] = radii
            largest = max(eps for unit in units for eps in unit.outcome.eps)
            values = run.path, norm, images, len(radii), on_test, trusted, largest, median_radius(radii)
            yield dict(zip(CURVE_COLUMNS, values, strict=True))


def read_study(results_dir: Path) -> Study:
    stored, problems = read_runs(results_dir)
    if not stored:
        raise UserError("\n".join([f"results_dir={results_dir} holds no intact run.", *problems]))
    runs = _run_table(stored)
    listed = [row for run in stored for units in _samples(run).values() for row in _rows_of_one_sample(run, units)]
    rows = pd.DataFrame(listed, columns=ROW_COLUMNS).merge(runs, on="run")
    attack_names = differences(
        list(zip(rows["protocol"], rows["attack"], strict=True)), rows["attack_settings"].tolist()
    )
    rows["attack_label"] = list(map(qualified, map(title, rows["attack"]), attack_names, strict=True))
    sizes = differences(rows["dataset_label"].tolist(), [{"eval.images": str(count)} for count in rows["images"]])
    norms = ["" if norm == "Linf" else f"norm={norm}" for norm in rows["norm"]]
    rows["condition"] = list(map(joined, rows["recipe"], norms, sizes, strict=True))
    rows["variant"] = list(map(joined, rows["variant"], norms, sizes, attack_names, strict=True))

    sample_key = ["run", "norm", "images"]
    conditions = rows[rows["protocol"] == "pixel"].drop_duplicates(sample_key)[[*sample_key, "condition"]]
    curves = pd.DataFrame([row for run in stored for row in _curve_rows(run)], columns=CURVE_COLUMNS)
    curves = curves.merge(conditions, on=sample_key).merge(runs, on="run")
    curves["largest_eps"] = curves.groupby(["dataset_label", "norm"])["largest_eps"].transform("max")
    curves["curve_area"] = [
        area(radii[~np.isnan(radii)], largest)
        for radii, largest in zip(curves["radii"], curves["largest_eps"], strict=True)
    ]
    return Study(results_dir, stored, runs, rows, curves, problems)
