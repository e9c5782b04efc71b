"""Robustness against each setting that a sweep varied."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from adv_anfis.report.drawing import Drawing, Palette, finish, panels, shared_legend
from adv_anfis.report.labels import BASELINE, model_name, title
from adv_anfis.report.study import Study
from adv_anfis.results.statistics import Estimate
from adv_anfis.results.store import slug
from adv_anfis.support.variants import in_natural_order

# Column, axis label and scale
RESPONSES = (
    ("median_radius", "Median breaking radius × 255", 255),
    ("robust", "Worst-case accuracy, mean over ε, %", 100),
)
MOST_SETTINGS = 12


@dataclass(frozen=True)
class Series:
    """Runs that agree in everything but one setting and the seed, by that setting's value."""

    runs: dict[str, pd.DataFrame]

    @property
    def first(self) -> pd.Series[str]:
        return next(iter(self.runs.values())).iloc[0]


def _per_run(study: Study) -> pd.DataFrame:
    worst = study.rows[study.rows["attack"] == "worst"]
    keys = ["run", "norm", "images"]
    summary = worst.groupby(keys).agg(
        robust=("adversarial_accuracy", "mean"), eps=("eps", tuple), of=("attack_label", tuple)
    )
    radii = study.curves[study.curves["trusted"].astype(bool)][[*keys, "median_radius"]]
    return summary.reset_index().merge(radii, on=keys, how="left").merge(study.runs, on="run")


def _series(runs: pd.DataFrame, key: str) -> list[Series]:
    groups: dict[object, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, run in enumerate(runs.to_dict("records")):
        # Another recipe brings all its own settings with it.
        is_recipe = key == "train.name"
        others = {k: v for k, v in run["settings"].items() if not (k.startswith("train.") if is_recipe else k == key)}
        value = run["recipe"].removeprefix("train=") if is_recipe else run["settings"].get(key, "none")
        groups[frozenset(others.items()), run["norm"], run["images"], run["eps"], run["of"]][value].append(position)
    return [
        Series({value: runs.iloc[positions] for value, positions in group.items()})
        for group in groups.values()
        if len(group) > 1
    ]


def _ordered(values: set[str]) -> list[str]:
    numbers = pd.to_numeric(pd.Series(sorted(values), sorted(values)), errors="coerce")
    return in_natural_order(values) if numbers.isna().any() else numbers.sort_values().index.tolist()


def _draw(axes: Axes, key: str, lines: list[Series], response: tuple[str, str, int], palette: Palette) -> None:
    column, label, scale = response
    values = _ordered({value for line in lines for value in line.runs})
    for number, line in enumerate(lines):
        present = [value for value in values if value in line.runs and line.runs[value][column].notna().any()]
        estimates = [Estimate.of(scale * line.runs[value][column].dropna()) for value in present]
        places = [values.index(value) + 0.06 * (number - (len(lines) - 1) / 2) for value in present]
        first, spread = line.first, np.nan_to_num([each.half_width for each in estimates])
        style = palette.line(first["model_label"], first["head_label"], linestyle="")
        name = model_name(title(first["model"]), title(first["head"]))
        axes.errorbar(places, [each.mean for each in estimates], spread, capsize=2, label=name, **style)
    axes.set_xticks(range(len(values)), [value.replace(", ", "\n") for value in values])
    axes.set(xlabel=key.removesuffix(".name"), ylabel=label, xlim=(-0.5, len(values) - 0.5))
    axes.set_title(lines[0].first["dataset_label"])


def _draw_baselines(
    axes: Axes, runs: pd.DataFrame, lines: list[Series], response: tuple[str, str, int], palette: Palette
) -> None:
    column, _, scale = response
    alike = ["dataset_label", "model_label", "recipe", "norm", "images", "eps", "of"]
    firsts = pd.DataFrame([line.first for line in lines])[alike].drop_duplicates()
    for keys, fc in runs[runs["head_label"] == BASELINE].merge(firsts, on=alike).groupby(alike):
        axes.axhline(
            scale * fc[column].mean(), color=palette.colour(str(keys[1])), linewidth=0.8, label=f"{keys[1]} with FC"
        )


def ablation_figures(study: Study, palette: Palette) -> list[Drawing]:
    runs = _per_run(study)
    settings = pd.DataFrame(runs["settings"].tolist())
    varied = [
        key
        for key in sorted(map(str, settings))
        if settings[key].nunique() > 1 and key.startswith(("head.", "train.", "model."))
    ]
    found = [
        (key, series) for key in varied if (series := _series(runs, key)) and key not in ("model.name", "head.name")
    ]
    responses = [response for response in RESPONSES if runs[response[0]].notna().any()]
    drawings = []
    for key, series in found[:MOST_SETTINGS] if responses else []:
        by_dataset = defaultdict(list)
        for line in series:
            by_dataset[line.first["dataset_label"]].append(line)
        figure, every_axes = panels(len(by_dataset) * len(responses), len(responses), 4.4, 3)
        pairs = [(lines, response) for lines in by_dataset.values() for response in responses]
        for axes, (lines, response) in zip(every_axes, pairs, strict=True):
            _draw(axes, key, lines, response, palette)
            if key.startswith("head."):
                _draw_baselines(axes, runs, lines, response, palette)
        shared_legend(figure)
        caption = (
            f"Robustness against {key.removesuffix('.name')}, with 95% intervals over seeds where there are several."
        )
        drawings.append(finish(figure, f"pixel-ablation-{slug(key)}", caption))
    return drawings
