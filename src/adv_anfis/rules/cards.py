"""What each rule stands for, read off training images."""

from dataclasses import dataclass

import torch
from torch import Tensor

from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target, batch_size
from adv_anfis.models.premises import Premises, log_membership
from adv_anfis.rules.view import View, head_of

TYPICAL_IMAGES, MEMBERS, CLASSES, TERMS = 5, 100, 3, 3
SELECTIVITY_IMAGES, CURVE_POINTS = 256, 48


@dataclass(frozen=True)
class Term:
    """One membership function, drawn over `span`; the feature's values lie within `observed`."""

    feature: int
    word: str
    span: tuple[float, float]
    observed: tuple[float, float]
    curve: list[float]


@dataclass(frozen=True)
class Card:
    rule: int
    firing: float
    wins: float
    # Labels and their shares of the rule's firing
    classes: list[tuple[int, float]]
    typical: Tensor
    medoid: Tensor
    saliency: Tensor
    terms: list[Term]


def _log_memberships(premises: Premises, rule: int, inputs: Tensor) -> Tensor:
    distance = (inputs - premises.centres[rule]) * torch.exp(-premises.log_widths[rule])
    return log_membership(premises.membership, distance)


def _terms(premises: Premises, rule: int, inputs: Tensor, average: Tensor) -> list[Term]:
    """The features that do most to set this rule's firing apart from the average rule's."""
    advantage = _log_memberships(premises, rule, inputs) - average
    terms = []
    for feature in advantage.var(0, correction=0).topk(min(TERMS, inputs.shape[1])).indices.tolist():
        values = inputs[:, feature]
        trend = float(torch.corrcoef(torch.stack([values, advantage[:, feature]]))[0, 1])
        extreme_helps = advantage[(values - values.mean()).abs().argmax(), feature] > advantage[:, feature].mean()
        word = "high" if trend > 0.5 else "low" if trend < -0.5 else "extreme" if extreme_helps else "medium"
        centre, width = float(premises.centres[rule, feature]), float(premises.log_widths[rule, feature].exp())
        observed = float(values.min()), float(values.max())
        span = min(observed[0], centre - 2 * width), max(observed[1], centre + 2 * width)
        curve = log_membership(premises.membership, (torch.linspace(*span, CURVE_POINTS) - centre) / width).exp()
        terms.append(Term(feature, word, span, observed, curve.tolist()))
    return terms


@torch.enable_grad()
def _saliency(target: Target, pixels: Tensor, rule: int) -> Tensor:
    """How much each pixel moves this rule's log firing against the other rules'."""
    pixels = pixels.clone().requires_grad_()
    log_firing = head_of(target).premises(target.copies.original.body(pixels))[0]
    others = log_firing.sum() - log_firing[rule]
    (gradient,) = torch.autograd.grad(log_firing[rule] - others / max(1, len(log_firing) - 1), pixels)
    strength = gradient[0].abs().amax(0, keepdim=True)
    return (strength / strength.flatten().quantile(0.99).clamp(min=1e-30)).clamp(max=1)


@torch.no_grad()
def rule_cards(target: Target, training: Images) -> list[Card]:
    """Most used first."""
    premises = head_of(target).premises
    view = View.joined([View.of(target, part.pixels()) for part in training.batches(batch_size(training))])
    log_shares, inputs = view.log_firing.log_softmax(1), premises.normalize(view.features)
    rules, sample = range(log_shares.shape[1]), inputs[:: 1 + len(inputs) // SELECTIVITY_IMAGES]
    average = sum((_log_memberships(premises, rule, sample) for rule in rules), torch.zeros_like(sample)) / len(rules)
    cards = []
    for rule in rules:
        wins = view.winners == rule
        strongest = log_shares[:, rule].topk(min(len(training), MEMBERS, max(TYPICAL_IMAGES, int(wins.sum())))).indices
        by_centrality = strongest[torch.cdist(inputs[strongest], inputs[strongest]).sum(1).argsort()]
        pictures = training.take(by_centrality[: 1 + TYPICAL_IMAGES]).pixels()
        by_class = torch.bincount(training.labels.cpu(), log_shares[:, rule].softmax(0).cpu())
        shares, labels = by_class.topk(min(CLASSES, len(by_class)))
        cards.append(
            Card(
                rule=rule,
                firing=float(log_shares[:, rule].exp().mean()),
                wins=float(wins.float().mean()),
                classes=list(zip(labels.tolist(), shares.tolist(), strict=True)),
                typical=pictures[1:].cpu(),
                medoid=pictures[0].cpu(),
                saliency=_saliency(target, pictures[:1], rule).cpu(),
                terms=_terms(premises, rule, sample, average),
            )
        )
    return sorted(cards, key=lambda card: -card.firing)
