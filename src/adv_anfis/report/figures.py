"""The figures on robustness and training."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from adv_anfis.report.contrasts import MEASURES
from adv_anfis.report.drawing import HATCHES, MARKERS, Drawing, Palette, finish, panels, shared_legend
from adv_anfis.report.grids import MODEL, models_in
from adv_anfis.report.labels import in_order, model_name
from adv_anfis.report.means import Comparison
from adv_anfis.report.study import Study
from adv_anfis.results.curves import accuracy_at
from adv_anfis.results.outcomes import format_eps
from adv_anfis.support.variants import qualified

NOT_ROBUSTNESS = "Not an L∞ robustness measurement"


def _draw_bars(axes: Axes, panel: Comparison, palette: Palette) -> None:
    models = in_order(bar.model for bar in panel.bars)
    bars = sorted(panel.bars, key=lambda bar: models.index(bar.model))
    places = [place + 0.5 * models.index(bar.model) for place, bar in enumerate(bars)]
    for place, bar in zip(places, bars, strict=True):
        hatch = palette.pattern(bar.head, HATCHES)
        axes.bar(place, bar.mean, color=palette.colour(bar.model), hatch=hatch, edgecolor="white")
        axes.annotate(
            f"{bar.mean:.3f}", (place, max([bar.mean, *bar.seeds])), (0, 3), textcoords="offset points", ha="center"
        )
    dots = [(place, seed) for place, bar in zip(places, bars, strict=True) for seed in bar.seeds if len(bar.seeds) > 1]
    if dots:
        axes.scatter([place for place, _ in dots], [value for _, value in dots], s=7, color="black", zorder=3)
    names = [
        textwrap.fill(f"{bar.model} {bar.head}", 11, break_long_words=False).replace(f"{bar.model} ", f"{bar.model}\n")
        + ("" if np.isnan(bar.clamp_accuracy) else f"\n[{bar.clamp_accuracy:.0%}]")
        for bar in bars
    ]
    axes.set_xticks(places, names, fontsize=8)
    axes.set(ylabel="Mean robustness ratio", xlim=(-0.8, max(places, default=0) + 0.8))
    axes.set_ylim(0, 1.15 * max([0.05, *(value for bar in bars for value in (bar.mean, *bar.seeds))]))
    axes.set_title(textwrap.fill(qualified(panel.coverage, panel.name), 95), fontsize=8)


def mean_ratios(name: str, caption: str, comparisons: list[Comparison], protocol: str, palette: Palette) -> Drawing:
    width = max(6, 1 + 0.85 * max(len(panel.bars) for panel in comparisons))
    figure, every_axes = panels(len(comparisons), 1, width, 3.3)
    for axes, panel in zip(every_axes, comparisons, strict=True):
        _draw_bars(axes, panel, palette)
        clamp_note = f". {NOT_ROBUSTNESS}; [accuracy under the clamp alone]" * (protocol == "normalized")
        axes.set_xlabel(f"Model{clamp_note}", fontsize=8)
    figure.suptitle(caption.partition(". ")[2])
    return finish(figure, name, f"{caption}. Dots are seeds.")


def forest(contrasts: pd.DataFrame, protocol: str, palette: Palette) -> Drawing:
    measures = [measure for measure in MEASURES if measure in set(contrasts["measure"])]
    order = in_order(contrasts["model_label"])
    models = sorted(models_in(contrasts), key=lambda model: order.index(model[2]))
    names = [model_name(*model[::-1]) for model in models]
    label_width = 0.07 * max(map(len, names))
    figure, every_axes = panels(len(measures), 5, 1.8 + label_width / len(measures), 1.3 + 0.27 * len(models))
    for axes, key in zip(every_axes, measures, strict=True):
        measure = MEASURES[key]
        axes.axvspan(measure.scaled(-measure.margin), measure.scaled(measure.margin), color="0.92")
        axes.axvline(0, color="0.4", linewidth=0.8)
        own = contrasts[contrasts["measure"] == key]
        for *model, mean, low, high, verdict in own[[*MODEL, "mean", "low", "high", "verdict"]].itertuples(index=False):
            place, colour = models.index(tuple(model)), palette.colour(model[2])
            # An interval from two seeds is so wide that it would squeeze all others out of sight.
            if verdict != "too few seeds":
                axes.plot([measure.scaled(low), measure.scaled(high)], [place] * 2, color=colour)
            face = "white" if verdict == "too few seeds" else colour
            axes.plot(measure.scaled(mean), place, palette.pattern(model[1], MARKERS), color=colour, mfc=face)
        axes.set_yticks(range(len(models)), names if axes is every_axes[0] else [""] * len(names))
        axes.set(ylim=(len(models) - 0.5, -0.5), title=measure.title.capitalize())
        axes.set_xlabel(f"Head − FC, {measure.unit.strip()}")
        axes.locator_params("x", nbins=4)
    if protocol == "normalized":
        figure.suptitle(f"protocol=normalized. {NOT_ROBUSTNESS}")
    caption = (
        f"Each head against FC ({protocol}), with 95% intervals over seeds. To the right, the head is better; the grey "
        "band is the margin of equivalence; an open mark has too few seeds."
    )
    return finish(figure, f"{protocol}-forest", caption)


def _by_panel(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {
        textwrap.fill(qualified(dataset, str(condition)), 60): part
        for dataset in in_order(rows["dataset_label"])
        for condition, part in rows[rows["dataset_label"] == dataset].groupby("condition")
    }


def accuracy_curves(study: Study, palette: Palette) -> Drawing:
    parts = _by_panel(study.curves)
    figure, every_axes = panels(len(parts), 2, 4.4, 3)
    for axes, (name, part) in zip(every_axes, parts.items(), strict=True):
        found = np.concatenate([radii[np.isfinite(radii)] for radii in part["radii"]])
        end = max(float(np.quantile(found, 0.95)) * 1.2, 1 / 255) if len(found) else 1 / 255
        eps = np.linspace(0, end, 120)
        for _, head, model in models_in(part):
            own = part[(part["model_label"] == model) & (part["head_label"] == head)]["radii"]
            accuracy = 100 * np.mean([accuracy_at(radii[~np.isnan(radii)], eps) for radii in own], axis=0)
            axes.plot(eps, accuracy, label=model_name(model, head), markevery=20, ms=4, **palette.line(model, head))
        axes.set(title=name, xlabel="ε", ylabel="Accuracy, %", xlim=(0, end), ylim=(0, 100))
        if part["norm"].iloc[0] == "Linf":
            levels = np.arange(0, 255 * end, 2 ** np.ceil(np.log2(255 * end / 6)))
            axes.set_xticks(levels / 255, [f"{level:g}/255" if level else "0" for level in levels])
    shared_legend(figure)
    return finish(figure, "pixel-curves", "Accuracy at every ε, from each image's breaking radius; mean over seeds.")


def clean_against_robust(worst: pd.DataFrame, palette: Palette) -> Drawing:
    datasets = in_order(worst["dataset_label"])
    figure, every_axes = panels(len(datasets), 2, 4.4, 3)
    for axes, dataset in zip(every_axes, datasets, strict=True):
        part = worst[worst["dataset_label"] == dataset]
        # The largest ε at which some model still has an image to lose
        standing = part[part["adversarial_accuracy"] > 0]["eps"]
        eps = standing.max() if len(standing) else part["eps"].min()
        means = part[part["eps"] == eps].groupby([*MODEL, "attack_label"])[["clean_accuracy", "adversarial_accuracy"]]
        for condition, head, model, _, clean, robust in means.mean().reset_index().itertuples(index=False):
            style = palette.line(model, head, linestyle="")
            axes.plot(100 * clean, 100 * robust, label=model_name(model, head), **style)
            axes.annotate(
                condition.split(",")[0], (100 * clean, 100 * robust), (4, 3), textcoords="offset points", size=6
            )
        axes.set(title=dataset, xlabel="Clean accuracy, %", ylabel=f"Worst-case accuracy at ε = {format_eps(eps)}, %")
        axes.margins(0.15)
    shared_legend(figure)
    return finish(figure, "pixel-clean-against-robust", "Clean against robust accuracy; mean over seeds.")


def training_curves(study: Study, palette: Palette) -> Drawing:
    histories = {run.path: run.record.history for run in study.stored if run.record.history}
    runs = study.models[study.models["run"].isin(histories)]
    parts = _by_panel(runs)
    figure, every_axes = panels(len(parts), 2, 4.4, 2.8)
    for axes, (name, part) in zip(every_axes, parts.items(), strict=True):
        for _, head, model in models_in(part):
            own = [histories[run] for run in part[(part["model_label"] == model) & (part["head_label"] == head)]["run"]]
            epochs, style = np.arange(1, len(own[0]) + 1), palette.line(model, head, markersize=3)
            clean = np.mean([[epoch.validation_accuracy for epoch in history] for history in own], axis=0)
            axes.plot(epochs, 100 * clean, label=model_name(model, head), **style)
            if own[0][0].robust_accuracy is not None:
                robust = np.mean([[epoch.robust_accuracy or 0 for epoch in history] for history in own], axis=0)
                axes.plot(epochs, 100 * robust, alpha=0.4, **style)
        axes.set(title=name, xlabel="Epoch", ylabel="Validation accuracy, %")
        axes.locator_params("x", integer=True, min_n_ticks=1)
    shared_legend(figure)
    return finish(figure, "training", "Validation accuracy in training; mean over seeds. Pale lines are under PGD.")
