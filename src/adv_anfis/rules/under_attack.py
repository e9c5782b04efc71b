"""What an attack does to the rules."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu
from torch import Tensor

from adv_anfis.accelerate.goals import MISCLASSIFY
from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.searches.base import Ball, Candidates
from adv_anfis.attacks.searches.descent import Descent
from adv_anfis.attacks.searches.rule_goals import KeepFiring
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.judge import Judge
from adv_anfis.evaluation.target import Target, batch_size
from adv_anfis.rules.view import View, head_of


def attack(target: Target, images: Images, ball: Ball, descent: Descent) -> tuple[Tensor, Tensor]:
    """The examples, and which are adversarial. It uses its whole budget, so that its effect can be told by ε."""
    goal, judge = descent.goal, Judge(target.copies.original, images, target.seed)

    def search(network: Network, pixels: Tensor, labels: Tensor, ball: Ball, seed: int) -> Candidates:
        return replace(descent, exhaustive=True)(network, pixels, network.annotate(goal, pixels, labels), ball, seed)

    network = target.chunks.retrying(lambda: target.copies.fast if goal is MISCLASSIFY else target.copies.exact)
    batches = torch.arange(len(images), device=images.device).split(batch_size(images, 0.5))
    verdicts = [judge.attempt(search, network, rows, ball, "explain", ball.eps, n) for n, rows in enumerate(batches)]
    return torch.cat([each.examples for each in verdicts]), torch.cat([each.broken for each in verdicts])


@dataclass(frozen=True)
class Detection:
    """The total firing of the images that an attack broke, beside that of the same images when clean."""

    broken: int
    # The chance that a broken one fires less than a clean one
    auroc: float
    # The median distance between an image's two log total firings, in standard deviations of all clean images'
    gap: float

    @classmethod
    def of(cls, clean: Tensor, attacked: Tensor, broken: Tensor) -> Detection:
        before, after = clean[broken].cpu().numpy(), attacked[broken].cpu().numpy()
        if not len(before):
            return cls(0, math.nan, math.nan)
        gap = float(np.median(np.abs(after - before))) / (float(clean.std(correction=0)) or math.nan)
        return cls(len(before), float(mannwhitneyu(before, after).statistic) / len(before) ** 2, gap)


@dataclass(frozen=True)
class Effect:
    """Counts are of images that are classified correctly when clean."""

    eps: float
    images: int
    # Those whose winning rule changed, among the broken and among the others
    switched: tuple[int, int]
    # Errors that remain with only the firing attacked, only the consequents, either of them, or neither alone
    blame: dict[str, int]
    # (clean winner, attacked winner)
    flow: NDArray[np.int64]
    plain: Detection
    evasive: Detection


@torch.no_grad()
def blame(target: Target, clean: View, attacked: View, labels: Tensor, broken: Tensor) -> dict[str, int]:
    head = head_of(target)
    premises, consequents = (
        head.combine(firing.log_firing, head.consequents(outputs.features)).argmax(1) != labels
        for firing, outputs in ((attacked, clean), (clean, attacked))
    )
    kinds = {
        "premises": premises & ~consequents,
        "consequents": consequents & ~premises,
        "either": premises & consequents,
        "both": ~premises & ~consequents,
    }
    return {name: int((flags & broken).sum()) for name, flags in kinds.items()}


def effect(target: Target, correct: Images, ball: Ball, descent: Descent) -> tuple[Effect, Tensor, Tensor]:
    """With the plain attack's examples, and which of them are adversarial."""
    examples, broken = attack(target, correct, ball, descent)
    evading, evaded = attack(target, correct, ball, replace(descent, goal=KeepFiring()))
    clean, attacked = View.of(target, correct.pixels()), View.of(target, examples)
    rules, switched = head_of(target).rules, clean.winners != attacked.winners
    flow = torch.bincount(clean.winners * rules + attacked.winners, minlength=rules**2).view(rules, rules)
    found = Effect(
        eps=ball.eps,
        images=len(correct),
        switched=(int(switched[broken].sum()), int(switched[~broken].sum())),
        blame=blame(target, clean, attacked, correct.labels, broken),
        flow=flow.cpu().numpy(),
        plain=Detection.of(clean.total_firing, attacked.total_firing, broken),
        evasive=Detection.of(clean.total_firing, View.of(target, evading).total_firing, evaded),
    )
    return found, examples, broken


@dataclass(frozen=True)
class Decision:
    """One image's logits, rule by rule."""

    pixels: NDArray[np.float32]
    firing: NDArray[np.float32]
    # (rules, classes)
    contributions: NDArray[np.float32]

    @classmethod
    @torch.no_grad()
    def of(cls, target: Target, pixels: Tensor) -> Decision:
        view, head = View.of(target, pixels), head_of(target)
        contributions = head.contributions(view.log_firing, head.consequents(view.features))
        return cls(*(each[0].cpu().numpy() for each in (pixels, view.log_firing.softmax(1), contributions)))

    @property
    def logits(self) -> NDArray[np.float32]:
        return np.asarray(self.contributions.sum(0))

    @property
    def prediction(self) -> int:
        return int(self.logits.argmax())
