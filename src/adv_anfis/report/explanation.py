"""The page that `explain` writes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image

from adv_anfis.report.drawing import Drawing, panels, styled
from adv_anfis.report.html import picture_uri, render
from adv_anfis.report.table import MISSING, Table, shown
from adv_anfis.results.outcomes import format_eps
from adv_anfis.results.records import RunRecord
lazy from adv_anfis.rules.cards import Picture
lazy from adv_anfis.rules.explanation import Example, Explanation
lazy from adv_anfis.rules.under_attack import Decision, Detection, Effect

THUMBNAIL_SIDE = 96
RULES_LISTED, MOST_RULE_TICKS = 6, 25
BLAMED = {
    "premises": "the changed firing alone, and not by the changed consequents alone",
    "consequents": "the changed consequents alone, and not by the changed firing alone",
    "either": "either change alone",
    "both": "both changes together, and by neither alone",
}
# An AUROC nearer than this to 0.5 tells nothing.
CHANCE = 0.1


def _thumbnail(pixels: Picture) -> str:
    planes = [Image.fromarray(255 * plane) for plane in pixels]
    for plane in planes:
        plane.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return picture_uri(np.array(planes))


def _share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.0%})" if total else MISSING


def _flow_figure(effects: Sequence[Effect]) -> Drawing:
    rules, most = len(effects[0].flow), max(int(effect.flow.max()) for effect in effects)
    with styled():
        figure, every_axes = panels(len(effects), 3, 3.2, 3.1)
        for axes, effect in zip(every_axes, effects, strict=True):
            extent = 0.5, rules + 0.5, rules + 0.5, 0.5
            picture = axes.imshow(effect.flow, cmap="Blues", vmin=0, vmax=most, extent=extent)
            axes.set(xlabel="Winning rule, attacked", ylabel="Winning rule, clean")
            axes.set_title(f"ε = {format_eps(effect.eps)}")
            if rules <= MOST_RULE_TICKS:
                axes.set(xticks=range(1, rules + 1), yticks=range(1, rules + 1))
                axes.tick_params(labelsize=6)
        figure.colorbar(picture, ax=every_axes, label="Images", shrink=0.7, ticks=MaxNLocator(5, integer=True))
        caption = "Where images go under attack, on one scale. Those on the diagonal keep their winning rule."
        return Drawing(figure, "flow", caption)


def _switches(effects: Sequence[Effect]) -> Table:
    counts = np.array([[e.switched[0], e.plain.broken, e.switched[1], e.images - e.plain.broken] for e in effects])
    rows = [
        [format_eps(effect.eps), _share(effect.plain.broken, effect.images), _share(*own[:2]), _share(*own[2:])]
        for effect, own in zip(effects, counts, strict=True)
    ]
    totals = counts.sum(0)
    parts = {"attacks that succeeded": totals[:2], "attacks that failed": totals[2:]}
    answer = " and in ".join(f"{part[0] / part[1]:.0%} of the {name}" for name, part in parts.items() if part[1])
    header = ["ε", "Broken", "Switched, of the broken", "Switched, of the others"]
    note = f"Over all ε, the winning rule switched in {answer}."
    return Table("switches", "Does the winning rule switch?", header, rows, note)


def _blame(effects: Sequence[Effect]) -> Table:
    totals = {kind: sum(effect.blame[kind] for effect in effects) for kind in BLAMED}
    most = max(totals, key=totals.__getitem__)
    note = f"The largest group, {_share(totals[most], sum(totals.values()))}, is broken by {BLAMED[most]}."
    header = ["ε", "Firing only", "Consequents only", "Either", "Only together"]
    rows = [[format_eps(effect.eps), *(str(effect.blame[kind]) for kind in BLAMED)] for effect in effects]
    return Table("blame", "Which change makes the error, if the other part keeps its clean values?", header, rows, note)


def _detection(effects: Sequence[Effect]) -> Table:
    attacks: dict[str, list[Detection]] = {
        "PGD": [effect.plain for effect in effects],
        "the evasive attack": [effect.evasive for effect in effects],
    }
    rows, answers = [], []
    for name, found in attacks.items():
        for effect, each in zip(effects, found, strict=True):
            figures = [MISSING if np.isnan(value) else shown(value, 2) for value in (each.auroc, each.gap)]
            rows.append([name[0].upper() + name[1:], format_eps(effect.eps), str(each.broken), *figures])
        if some := [each for each in found if each.broken]:
            auroc = np.average([each.auroc for each in some], weights=[each.broken for each in some])
            how = "about as much as" if abs(auroc - 0.5) < CHANCE else "less than" if auroc > 0.5 else "more than"
            answers.append(f"Images broken by {name} fire {how} when they were clean (mean AUROC {auroc:.2f}).")
    note = (
        f"{' '.join(answers)} The evasive attack tries to keep the total firing at the clean image's own. AUROC is the "
        "chance that one of the broken images has less total firing than one of the same images when clean; 0.5 is no "
        "sign. The gap is the median change in an image's log total firing, in clean images' standard deviations."
    )
    header = ["Attack", "ε", "Broken", "AUROC", "Gap"]
    return Table("detection", "Does the total firing give an attack away?", header, rows, note, names=2)


def _decision_table(heading: str, decision: Decision, labels: list[int], classes: Sequence[str]) -> Table:
    def row(name: str, rules: Sequence[int]) -> list[str]:
        shares = decision.contributions[rules].sum(0)
        return [name, f"{decision.firing[rules].sum():.1%}", *(shown(shares[label], 2, "+") for label in labels)]

    order = np.argsort(-decision.firing).tolist()
    rows = [row(f"Rule {rule + 1}", [rule]) for rule in order[:RULES_LISTED]]
    rows += [row(f"{len(rest)} more", rest)] if (rest := order[RULES_LISTED:]) else []
    return Table("decision", heading, ["", "Firing", *(classes[n] for n in labels)], [*rows, row("Logit", order)])


def story(example: Example, classes: Sequence[str]) -> str:
    """Why the image got its label, and what the attack changed."""

    def reason(decision: Decision) -> str:
        best, second = np.argsort(-decision.logits)[:2]
        rule = int((decision.contributions[:, best] - decision.contributions[:, second]).argmax())
        return (
            f"{classes[best]}; rule {rule + 1}, with {decision.firing[rule]:.0%} of the firing, does most to put that "
            f"ahead of {classes[second]}"
        )

    clean, attacked = example.clean, example.attacked
    opening = f"Its true class is {classes[example.label]}. Clean, it is seen as {reason(clean)}."
    if attacked is None:
        return opening + " It is wrong already, and was not attacked." * (clean.prediction != example.label)
    before, after = (int(decision.firing.argmax()) + 1 for decision in (clean, attacked))
    winner = f"Rule {before} still wins." if before == after else f"The winning rule went from {before} to {after}."
    result = "failed: it is still" if attacked.prediction == example.label else "broke it: it is now"
    return f"{opening} The attack at ε = {format_eps(example.eps)} {result} seen as {reason(attacked)}. {winner}"


def render_explanation(run: str, record: RunRecord, found: Explanation, reported_images: int) -> str:
    classes, example, effects = record.data.classes, found.example, found.effects
    decisions = {"Clean": example.clean, f"Attacked at ε = {format_eps(example.eps)}": example.attacked}
    answers = [decision.prediction for decision in decisions.values() if decision]
    labels = list(dict.fromkeys([example.label, *answers, *np.argsort(-example.clean.logits)[:2].tolist()]))[:3]
    tables = [_switches, _blame, _detection] if any(effect.plain.broken for effect in effects) else [_switches]
    return render(
        "explain.html",
        run=run,
        record=record,
        found=found,
        thumbnail=_thumbnail,
        story=story(example, classes),
        decisions=[(each, _decision_table(name, each, labels, classes)) for name, each in decisions.items() if each],
        tables=[table(effects) for table in tables if effects],
        flow=_flow_figure(effects) if effects else None,
        reported_images=reported_images,
    )
