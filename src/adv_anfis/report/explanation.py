"""The page that `explain` writes."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.ticker import MaxNLocator
lazy import torch
lazy import torch.nn.functional as F
lazy from torch import Tensor

from adv_anfis.report.drawing import Drawing, finish, panels, styled
from adv_anfis.report.html import picture_uri, render
from adv_anfis.report.table import MISSING, Table
from adv_anfis.results.outcomes import format_eps
from adv_anfis.results.records import RunRecord
lazy from adv_anfis.rules.cards import Card
lazy from adv_anfis.rules.under_attack import ALPHA_DIVISOR, STEPS, Decision, Effect

THUMBNAIL_SIDE = 96
RULES_LISTED, MOST_RULE_TICKS = 6, 25


def _thumbnail(pixels: Tensor) -> str:
    if (side := max(pixels.shape[1:])) > THUMBNAIL_SIDE:
        pixels = F.interpolate(pixels[None], scale_factor=THUMBNAIL_SIDE / side, mode="area")[0]
    return picture_uri(255 * pixels.numpy())


def _flow_figure(effects: Sequence[Effect]) -> Drawing:
    with styled():
        figure, every_axes = panels(len(effects), 3, 3.5, 3.2)
        for axes, effect in zip(every_axes, effects, strict=True):
            rules = len(effect.flow)
            picture = axes.imshow(
                effect.flow.numpy(), cmap="Blues", vmin=0, extent=(0.5, rules + 0.5, rules + 0.5, 0.5)
            )
            axes.set(
                title=f"ε = {format_eps(effect.eps)}", xlabel="Winning rule, attacked", ylabel="Winning rule, clean"
            )
            if rules <= MOST_RULE_TICKS:
                axes.set(xticks=range(1, rules + 1), yticks=range(1, rules + 1))
                axes.tick_params(labelsize=6)
            figure.colorbar(picture, label="Images", shrink=0.7, ticks=MaxNLocator(5, integer=True))
        caption = "Where images go under attack. Those on the diagonal keep their winning rule."
        return finish(figure, "flow", caption, with_pdf=False)


def _effect_tables(effects: Sequence[Effect]) -> list[Table]:
    def auroc(value: float) -> str:
        return MISSING if math.isnan(value) else f"{value:.2f}"

    return [
        Table(
            "blame",
            "Rule switches, and where errors come from",
            ["ε", "Misclassified", "Winning rule switched", "Premises", "Consequents", "Either alone", "Only together"],
            [[format_eps(e.eps), f"{e.broken:.1%}", f"{e.switched:.1%}", *map(str, e.blame.values())] for e in effects],
            "The last four columns count errors by which part makes them when the other keeps its clean values.",
        ),
        Table(
            "detection",
            "Does low total firing give an attack away?",
            ["ε", "AUROC against PGD", "AUROC against the evasive attack", "Misclassified by the evasive attack"],
            [[format_eps(e.eps), auroc(e.auroc), auroc(e.evasive_auroc), f"{e.evasive_broken:.1%}"] for e in effects],
            "1 is perfect detection, 0.5 is chance, and below it adversarial images fire more than clean ones. "
            "The evasive attack keeps the total firing at the clean image's own.",
        ),
    ]


def _decision_table(heading: str, decision: Decision, shown: list[int], classes: Sequence[str]) -> Table:
    def figures(firing: Tensor, contributions: Tensor) -> list[str]:
        return [f"{float(firing):.1%}", *(f"{float(contributions[label]):+.3f}" for label in shown)]

    order = decision.firing.argsort(descending=True)
    rows = [[f"Rule {r + 1}", *figures(decision.firing[r], decision.contributions[r])] for r in order[:RULES_LISTED]]
    if len(rest := order[RULES_LISTED:]):
        rows.append([f"{len(rest)} others", *figures(decision.firing[rest].sum(), decision.contributions[rest].sum(0))])
    rows.append(["Logit", *figures(torch.ones(()), decision.logits)])
    return Table("decision", heading, ["", "Firing", *(classes[label] for label in shown)], rows)


def _card(card: Card, classes: Sequence[str]) -> dict[str, Any]:
    return vars(card) | {
        "classes": [(classes[label], share) for label, share in card.classes],
        "typical": list(map(_thumbnail, card.typical)),
        "medoid": _thumbnail(card.medoid),
        "saliency": _thumbnail(card.saliency),
    }


def render_explanation(
    run: str,
    record: RunRecord,
    cards: Sequence[Card],
    effects: Sequence[Effect],
    decisions: tuple[Decision, Decision],
    **facts: Any,
) -> str:
    classes, label = record.data.classes, facts["label"]
    predictions = [int(decision.logits.argmax()) for decision in decisions]
    shown = list(dict.fromkeys([label, *predictions, *decisions[0].logits.argsort(descending=True)[:3].tolist()]))[:3]
    headings = "Clean", f"Attacked at ε = {format_eps(facts['eps'])}"
    return render(
        "explain.html",
        run=run,
        record=record,
        cards=[_card(card, classes) for card in cards],
        tables=_effect_tables(effects) if effects else [],
        flow=_flow_figure(effects) if effects else None,
        decisions=[
            (_thumbnail(decision.pixels), classes[prediction], _decision_table(heading, decision, shown, classes))
            for heading, decision, prediction in zip(headings, decisions, predictions, strict=True)
        ],
        steps=STEPS,
        alpha_divisor=ALPHA_DIVISOR,
        **facts,
    )
