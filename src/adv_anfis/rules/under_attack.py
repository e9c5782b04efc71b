"""What an attack does to the rules."""

import math
from dataclasses import dataclass

import torch
from scipy.stats import mannwhitneyu
from torch import Tensor

from adv_anfis.accelerate.goals import MISCLASSIFY, Goal
from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.searches.base import Ball, Candidates
from adv_anfis.attacks.searches.descent import Descent
from adv_anfis.attacks.searches.rule_goals import KeepFiring
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.judge import Judge, Verdict
from adv_anfis.evaluation.target import Target, batch_size
from adv_anfis.rules.view import View, head_of

STEPS, ALPHA_DIVISOR = 40, 10


def attack(target: Target, images: Images, ball: Ball, goal: Goal = MISCLASSIFY) -> Verdict:
    """PGD that uses its whole budget, so that what it does to the rules can be told by ε."""
    descent, judge = (
        Descent(STEPS, ALPHA_DIVISOR, goal=goal, exhaustive=True),
        Judge(target.copies.original, images, target.seed),
    )

    def search(network: Network, pixels: Tensor, labels: Tensor, ball: Ball, seed: int) -> Candidates:
        return descent(network, pixels, network.annotate(goal, pixels, labels), ball, seed)

    network = target.chunks.retrying(lambda: target.copies.fast if goal is MISCLASSIFY else target.copies.exact)
    batches = torch.arange(len(images), device=images.device).split(batch_size(images, 0.5))
    verdicts = [judge.attempt(search, network, rows, ball, "explain", ball.eps, n) for n, rows in enumerate(batches)]
    examples, broken, margin = (
        torch.cat([getattr(each, name) for each in verdicts]) for name in ("examples", "broken", "margin")
    )
    return Verdict(examples, broken, margin, Candidates(examples))


def detection_auroc(clean: Tensor, adversarial: Tensor) -> float:
    """The chance that an adversarial image fires less than a clean one."""
    if not len(adversarial):
        return math.nan
    return float(mannwhitneyu(clean.cpu().numpy(), adversarial.cpu().numpy()).statistic) / len(clean) / len(adversarial)


@dataclass(frozen=True)
class Effect:
    """Shares are of the correctly classified images; `blame` counts those that were broken."""

    eps: float
    broken: float
    switched: float
    # Errors that remain with only the firing attacked, only the consequents, either of them, or neither alone
    blame: dict[str, int]
    # (clean winner, attacked winner)
    flow: Tensor
    auroc: float
    evasive_broken: float
    evasive_auroc: float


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


def effect(target: Target, correct: Images, ball: Ball) -> Effect:
    plain, evasive = attack(target, correct, ball), attack(target, correct, ball, KeepFiring())
    clean, attacked, evading = (
        View.of(target, pixels) for pixels in (correct.pixels(), plain.examples, evasive.examples)
    )
    rules = head_of(target).rules
    return Effect(
        eps=ball.eps,
        broken=float(plain.broken.float().mean()),
        switched=float((clean.winners != attacked.winners).float().mean()),
        blame=blame(target, clean, attacked, correct.labels, plain.broken),
        flow=torch.bincount(clean.winners * rules + attacked.winners, minlength=rules**2).view(rules, rules).cpu(),
        auroc=detection_auroc(clean.total_firing, attacked.total_firing[plain.broken]),
        evasive_broken=float(evasive.broken.float().mean()),
        evasive_auroc=detection_auroc(clean.total_firing, evading.total_firing[evasive.broken]),
    )


@dataclass(frozen=True)
class Decision:
    """One image's logits, rule by rule."""

    pixels: Tensor
    firing: Tensor
    # (rules, classes)
    contributions: Tensor

    @classmethod
    @torch.no_grad()
    def of(cls, target: Target, pixels: Tensor) -> Decision:
        view, head = View.of(target, pixels), head_of(target)
        contributions = head.contributions(view.log_firing, head.consequents(view.features))
        return cls(pixels[0].cpu(), view.log_firing[0].softmax(0).cpu(), contributions[0].cpu())

    @property
    def logits(self) -> Tensor:
        return self.contributions.sum(0)
