"""The figures on robustness and training. Each is drawn only where it has something to show."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np

from adv_anfis.report import labels
from adv_anfis.report.contrasts import MAIN_MEASURES, Labelled, measure_name, scaled
from adv_anfis.report.drawing import Drawing, Styles, panels, shared_legend
from adv_anfis.report.labels import NOT_ROBUSTNESS, file_name, title
from adv_anfis.report.paper import NORMALIZED, Bars, figure_title
from adv_anfis.results.curves import accuracy_at
from adv_anfis.results.metrics import COMPARED
from adv_anfis.results.study import Group, Pool, Threat


def forest(every: Sequence[Labelled], styles: Styles) -> Drawing:
    threat, tested = every[0].comparison.threat, []
    measures = [name for name in MAIN_MEASURES if any(name in each.comparison.contrasts for each in every)]
    rows = [(e, pair) for e in every for pair in [None, *e.comparison.pairs * (len(e.comparison.pairs) > 1)]]
    names = [labels.dataset_name(pair.group) if pair else fill(each.name.text, 44) for each, pair in rows]
    places = np.cumsum([name.count("\n") + (0.8 if pair else 1.3) for name, (_, pair) in zip(names, rows, strict=True)])
    figure, every_axes = panels(len(measures), 3, 2.1 + 2.2 / len(measures), 0.9 + 0.2 * places[-1])
    for axes, measure in zip(every_axes, measures, strict=True):
        axes.axvspan(scaled(measure, -COMPARED[measure]), scaled(measure, COMPARED[measure]), color="0.92")
        axes.axvline(0, color="0.4", linewidth=0.8)
        for place, (each, pair) in zip(places, rows, strict=True):
            if (
                found := each.comparison.by_dataset(measure).get(pair)
                if pair
                else each.comparison.contrasts.get(measure)
            ):
                style = dict[str, Any](
                    styles[each.groups[1]], ms=4 if pair else 7, mfc=None if found.is_tested else "white"
                )
                # An interval from two seeds is so wide that it would squeeze all others out of sight.
                ends = [scaled(measure, end) for end in found.estimate.interval] * found.is_tested
                axes.plot(ends, [place] * len(ends), color=style["color"], linewidth=1 if pair else 2)
                axes.plot(scaled(measure, found.estimate.mean), place, **style)
                tested.append(found.is_tested)
        axes.set(ylim=(places[-1] + 0.8, 0.5), xlabel=measure_name(measure, threat, True), yticks=[])
        axes.locator_params("x", nbins=4)
    every_axes[0].set_yticks(places, names)
    figure.suptitle(NOT_ROBUSTNESS * (threat == NORMALIZED), fontsize=8)
    caption = "The first model minus the second: to the right of 0 it is better, and within the grey band alike."
    caption += " Lines are 95% intervals over seeds." * any(tested)
    caption += " An open mark has too few seeds for an interval." * (not all(tested))
    caption += " A large mark averages those data sets below it that share its seeds." * (len(rows) > len(every))
    return Drawing(figure, file_name(threat, "forest"), caption)


def mean_ratios(threat: Threat, number: int, every: Sequence[Bars], styles: Styles) -> Drawing:
    figure, (axes,) = panels(1, 1, 8, 0.9 + 0.55 * len(every))
    for row, bars in enumerate(every):
        for side, group in enumerate(bars.labelled.groups):
            place, ours, theirs = row + 0.38 * (side - 0.5), bars.ours[side].mean(), bars.theirs[side]
            axes.barh(place, ours, 0.35, color=styles[group]["color"], label=bars.labelled.sides[1 - side])
            both = f"{ours:.3f}" + f" (paper {theirs:.3f})" * (not np.isnan(theirs))
            axes.text(1.01, place, both, va="center", transform=axes.get_yaxis_transform())
            if not np.isnan(theirs):
                axes.plot(theirs, place, "kD", markersize=4, label="The paper, on the same data sets and ε")
    names = [f"{fill(bars.labelled.context, 44)}\n{fill(', '.join(bars.datasets), 44)}" for bars in every]
    axes.set_yticks(range(len(every)), names, fontsize=8)
    axes.set(xlabel=figure_title(number), ylim=(len(every) - 0.5, -0.5), xlim=(0, max(0.05, axes.get_xlim()[1])))
    figure.suptitle(NOT_ROBUSTNESS * (threat == NORMALIZED), fontsize=8)
    shared_legend(figure)
    caption = f"{figure_title(number)}. Each pair covers the same data sets, ε and seeds."
    return Drawing(figure, file_name(threat, f"figure{number}"), caption)


def accuracy_curves(pools: Sequence[Pool], styles: Styles) -> Drawing | None:
    if not (parts := labels.by_dataset(pool for pool in pools if pool.basis.curve)):
        return None
    (figure, every_axes), samples = panels(len(parts), 2), []
    for axes, (dataset, own) in zip(every_axes, parts.items(), strict=True):
        radii = [np.concatenate([each.evidence.radii for each in pool.assessments()]) for pool in own]
        found = np.concatenate([[1 / 255], *(each[np.isfinite(each)] for each in radii)])
        eps, unit = (
            np.linspace(0, 1.2 * np.quantile(found, 0.95), 120),
            labels.Unit.of(labels.by_dataset(pools)[dataset]),
        )
        curves = [100 * accuracy_at(each, eps) for each in radii]
        for pool, curve in zip(own, curves, strict=True):
            axes.plot(unit.scale * eps, curve, label=labels.full_name(pool.group), markevery=20, **styles[pool.group])
        axes.set(
            title=title(dataset), xlabel=f"{title(own[0].threat[1])} distance ε{unit.suffix}", ylabel="Accuracy, %"
        )
        axes.set(ylim=(0, 100), xmargin=0)
        sizes = labels.listed(f"{pool.basis.curve.images:,}" for pool in own if pool.basis.curve)
        clean = " to ".join(dict.fromkeys(f"{end(curve[0] for curve in curves):.1f}" for end in (min, max)))
        samples.append(f"{sizes} images of {title(dataset)}, of which {clean}% are correct before the attack")
    shared_legend(figure)
    caption = f"Accuracy at every ε, from the breaking radii of {'; '.join(samples)}."
    caption += " Means over seeds." * any(len(pool.seeds) > 1 for pool in pools)
    return Drawing(figure, file_name(pools[0].threat, "curves"), caption)


def training_curves(groups: Sequence[Group], styles: Styles) -> Drawing | None:
    histories = {group: [run.record.history for run in group.runs.values()] for group in groups}
    shown = [group for group in groups if len(histories[group][0]) > 1]
    if not (datasets := list(dict.fromkeys(group.setup["dataset"] for group in shown))):
        return None
    figure, every_axes = panels(len(datasets), 4, min(6.5, 9 / min(len(datasets), 4)), 2.2)
    for group in shown:
        axes, style = every_axes[datasets.index(group.setup["dataset"])], dict[str, Any](styles[group], ms=3)
        epochs = [[(each.validation_accuracy, each.robust_accuracy) for each in run] for run in histories[group]]
        clean, robust = 100 * np.array(epochs, float).mean(0).T
        axes.plot(range(1, len(clean) + 1), clean, label=labels.full_name(group), **style)
        axes.plot(range(1, len(clean) + 1), robust, alpha=0.4, **style)
        axes.set(title=title(group.setup["dataset"]), xlabel="Epoch", ylabel="Validation accuracy, %")
        axes.locator_params("x", integer=True, nbins=5)
    shared_legend(figure)
    caption = "Validation accuracy in training." + " Means over seeds." * any(len(group.runs) > 1 for group in shown)
    caption += " Pale lines are under PGD." * any(histories[group][0][0].robust_accuracy is not None for group in shown)
    return Drawing(figure, "training", caption)
