"""Robustness against each setting that a sweep varied, and against clean accuracy."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from adv_anfis.report import labels
from adv_anfis.report.drawing import COLOURS, Drawing, Styles, panels, shared_legend
from adv_anfis.report.labels import Unit, title
from adv_anfis.results.keys import WORST, Basis
from adv_anfis.results.metrics import defined_mean
from adv_anfis.results.study import Pool, Threat
from adv_anfis.support.variants import in_order_of_value

MOST_SETTINGS = 12
ROBUST = "Worst-case accuracy,\nmean over ε, %"


def _response(pool: Pool, unit: Unit | None = None) -> float:
    """The median radius in this unit, or else the worst-case accuracy."""
    if unit:
        return unit.scale * defined_mean(pool.values("median_radius"))
    return 100 * float(np.mean([pool.values("adversarial_accuracy", (WORST, eps)) for eps in pool.basis.eps]))


def _lines(pools: Sequence[Pool], key: str) -> list[list[Pool]]:
    """Pools that agree in all else, on the searches that all of them have. FC stands for every setting of a head."""
    alike, found = defaultdict(list), []
    for pool in (pool for pool in pools if pool.group.setup[key]):
        alike[pool.group.setup.without(key), pool.basis.images, *pool.basis.eps].append(pool)
    for own in alike.values():
        basis = Basis(frozenset.intersection(*(pool.basis.searches for pool in own)))
        if 1 < len(own) == len({pool.group.setup[key] for pool in own}) and basis.eps:
            fc = own[0].group.setup.without("head") | {"head.kind": "fc", "head.name": "fc"}
            level = [p for p in pools if p.group.setup == fc and p not in own and basis.searches <= p.basis.searches]
            found += [[replace(pool, basis=basis) for pool in line] for line in (level, own) if line]
    return found


def _draw(axes: Axes, key: str, lines: Sequence[list[Pool]], unit: Unit | None, colours: dict[str, str]) -> None:
    values = in_order_of_value(pool.group.setup[key] for line in lines for pool in line if len(line) > 1)
    for line in lines:
        name = labels.model_name(line[0].group, key)
        colour = colours.setdefault(name, COLOURS[len(colours) % len(COLOURS)])
        if len(line) == 1:
            axes.axhline(_response(line[0], unit), color=colour, label=name)
        else:
            points = sorted((values.index(pool.group.setup[key]), _response(pool, unit)) for pool in line)
            axes.plot(*np.transpose(points), "o:", color=colour, label=name)
    axes.set_xticks(range(len(values)), values)
    axes.set(xlabel=key, xlim=(-0.5, len(values) - 0.5), ylabel=f"Median radius{unit.suffix}" if unit else ROBUST)
    axes.set_title(f"{title(lines[0][0].group.setup['dataset'])}, {labels.sample_name(lines[0][0].basis)}")


def ablation_figures(threat: Threat, pools: Sequence[Pool]) -> list[Drawing]:
    keys = {key.removesuffix(".name") for pool in pools for key in pool.group.apart.without("dataset").flat}
    drawings: list[Drawing] = []
    for key in sorted(keys):
        found = [(_lines(own, key), unit) for own in labels.by_dataset(pools).values() for unit in (Unit.of(own), None)]
        shown = [(lines, unit) for lines, unit in found if any(_response(p, unit) > 0 for line in lines for p in line)]
        if shown and len(drawings) < MOST_SETTINGS:
            (figure, every_axes), colours = panels(len(shown), 2), dict[str, str]()
            for axes, panel in zip(every_axes, shown, strict=True):
                _draw(axes, key, *panel, colours)
            shared_legend(figure)
            caption = f"Robustness against {key}." + " Means over seeds." * any(len(p.seeds) > 1 for p in pools)
            drawings.append(Drawing(figure, labels.file_name(threat, "ablation", key), caption))
    return drawings


def clean_against_robust(pools: Sequence[Pool], styles: Styles) -> Drawing | None:
    """For three models or more that were attacked alike, and that have something left."""
    parts = [[p for p in own if p.basis == labels.leading(own).basis] for own in labels.by_dataset(pools).values()]
    if not (parts := [own for own in parts if len(own) > 2 and own[0].basis.eps and max(map(_response, own)) > 0]):
        return None
    figure, every_axes = panels(len(parts), 2)
    for axes, own in zip(every_axes, parts, strict=True):
        for pool in own:
            clean, style = 100 * np.mean(pool.values("test_accuracy")), dict[str, Any](styles[pool.group], linestyle="")
            axes.plot(clean, _response(pool), label=labels.full_name(pool.group), clip_on=False, **style)
        axes.set(xlabel="Clean accuracy, %", ylabel=ROBUST, ylim=(max(0, axes.get_ylim()[0]), None))
        axes.set_title(f"{title(own[0].group.setup['dataset'])}, {labels.sample_name(own[0].basis)}")
    shared_legend(figure)
    caption = "Clean against robust accuracy." + " Means over seeds." * any(len(pool.seeds) > 1 for pool in pools)
    return Drawing(figure, labels.file_name(pools[0].threat, "clean-against-robust"), caption)
