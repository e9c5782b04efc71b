"""What each rule stands for, read off the training images that it wins."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target, batch_size
from adv_anfis.models.premises import Premises, log_membership
from adv_anfis.rules.view import View, head_of

PICTURES, TERMS, CURVE_POINTS = 6, 3, 48
# The medians of a term's feature, within the rule and outside it, differ by at least this many standard deviations.
LEAST_SEPARATION = 0.5

type Picture = NDArray[np.float32]


@dataclass(frozen=True)
class Term:
    """A feature that tells the rule's images from the others, and the rule's membership function on it."""

    feature: int
    # Its medians over the rule's images and over the others, as the memberships see it
    own: float
    others: float
    span: tuple[float, float]
    curve: list[float]

    @property
    def word(self) -> str:
        return "high" if self.own > self.others else "low"


@dataclass(frozen=True)
class Card:
    rule: int
    # Its share of all firing, and the number of images on which it fires most
    firing: float
    wins: int
    # Classes and their counts, most frequent first: the true ones of those images, and the rule's own answers on them
    fires_on: list[tuple[int, int]]
    concludes: list[tuple[int, int]]
    # Some of those images with their true classes, and the saliency of the first
    pictures: list[tuple[Picture, int]]
    saliency: Picture | None
    terms: list[Term]


def _counts(labels: Tensor) -> list[tuple[int, int]]:
    classes, counts = labels.unique(return_counts=True)
    return sorted(zip(classes.tolist(), counts.tolist(), strict=True), key=lambda pair: -pair[1])


def _typical(inputs: Tensor, labels: Tensor) -> list[int]:
    """Classes in about their proportions, and of each the images nearest to its mean."""
    counts, chosen = _counts(labels), list[int]()
    seats = sorted(((count / (2 * seat + 1), label) for label, count in counts for seat in range(count)), reverse=True)
    shown = [label for _, label in seats[:PICTURES]]
    for label, _ in counts:
        rows = (labels == label).nonzero()[:, 0]
        distances = (inputs[rows] - inputs[rows].mean(0)).norm(dim=1)
        chosen += rows[distances.argsort()[: shown.count(label)]].tolist()
    return chosen


def _terms(premises: Premises, rule: int, own: Tensor, others: Tensor, shown: Tensor) -> list[Term]:
    """Only features for which the word is true of every picture shown, and of the membership function too."""
    if not len(others):
        return []
    centres, widths = premises.centres[rule], premises.log_widths[rule].exp()
    inside, outside, everything = own.median(0).values, others.median(0).values, torch.cat([own, others])
    separation = (inside - outside).abs() / everything.std(0).clamp(min=1e-12)
    holds = ((shown - outside) * (inside - outside) > 0).all(0) & (separation >= LEAST_SEPARATION)
    holds &= (inside - centres).abs() < (outside - centres).abs()
    terms = []
    for feature in (separation * holds).topk(min(TERMS, int(holds.sum()))).indices.tolist():
        centre, width, values = float(centres[feature]), float(widths[feature]), everything[:, feature]
        span = min(float(values.min()), centre - width), max(float(values.max()), centre + width)
        curve = log_membership(premises.membership, (torch.linspace(*span, CURVE_POINTS) - centre) / width).exp()
        terms.append(Term(feature, float(inside[feature]), float(outside[feature]), span, curve.tolist()))
    return terms


@torch.enable_grad()
def _saliency(target: Target, pixels: Tensor, rule: int) -> Picture:
    """How much each pixel moves this rule's log firing against the other rules'."""
    pixels = pixels.clone().requires_grad_()
    log_firing = head_of(target).premises(target.copies.original.body(pixels))[0]
    others = log_firing.sum() - log_firing[rule]
    (gradient,) = torch.autograd.grad(log_firing[rule] - others / max(1, len(log_firing) - 1), pixels)
    strength = gradient[0].abs().amax(0, keepdim=True)
    return (strength / strength.flatten().quantile(0.99).clamp(min=1e-30)).clamp(max=1).cpu().numpy()


@torch.no_grad()
def rule_cards(target: Target, training: Images) -> list[Card]:
    """Most used first."""
    head = head_of(target)
    view = View.joined([View.of(target, part.pixels()) for part in training.batches(batch_size(training))])
    firing, inputs = view.log_firing.softmax(1).mean(0).tolist(), head.premises.normalize(view.features)
    cards = []
    for rule in range(head.rules):
        wins = view.winners == rule
        if not wins.any():
            cards.append(Card(rule, firing[rule], 0, [], [], [], None, []))
            continue
        members = training.take(wins.nonzero()[:, 0])
        typical = torch.tensor(_typical(inputs[wins], members.labels), device=wins.device)
        shown = members.take(typical)
        cards.append(
            Card(
                rule=rule,
                firing=firing[rule],
                wins=len(members),
                fires_on=_counts(members.labels),
                concludes=_counts(head.votes(head.consequents(view.features[wins]))[:, rule].argmax(1)),
                pictures=list(zip(shown.pixels().cpu().numpy(), shown.labels.tolist(), strict=True)),
                saliency=_saliency(target, shown.pixels()[:1], rule),
                terms=_terms(head.premises, rule, inputs[wins], inputs[~wins], inputs[wins][typical]),
            )
        )
    return sorted(cards, key=lambda card: -card.firing)
