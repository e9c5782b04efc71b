"""Penalties on a fuzzy head."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from adv_anfis.config.models import AnfisSettings
from adv_anfis.models.premises import Premises


def imbalance(log_firing: Tensor) -> Tensor:
    """The divergence of the batch's mean firing from even use of the rules."""
    images, rules = log_firing.shape
    log_usage = log_firing.log_softmax(1).logsumexp(0) - math.log(images)
    return (log_usage.exp() * log_usage).sum() + math.log(rules)


def crowding(centres: Tensor) -> Tensor:
    """The mean closeness of two rules: 1 if their centres coincide, 0 if they are far apart."""
    rules, features = centres.shape
    products = centres @ centres.T / features
    squared_distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    return (torch.exp(-squared_distances).sum() - rules) / max(1, rules * (rules - 1))


def narrowness(premises: Premises) -> Tensor:
    """How far, in the log domain, widths have fallen below their starting value."""
    return (premises.starting_log_width - premises.log_widths).relu().mean()


def divergence(clean_scores: Tensor, adversarial_scores: Tensor) -> Tensor:
    """Kullback-Leibler, between the softmaxes of logits or of log firing."""
    clean, adversarial = clean_scores.log_softmax(1), adversarial_scores.log_softmax(1)
    return (clean.exp() * (clean - adversarial)).sum(1).mean()


def penalties(weights: AnfisSettings, premises: Premises, log_firing: Tensor) -> list[Tensor]:
    terms: tuple[tuple[float, Callable[[], Tensor]], ...] = (
        (weights.balance, lambda: imbalance(log_firing)),
        (weights.separation, lambda: crowding(premises.centres)),
        (weights.width_floor, lambda: narrowness(premises)),
    )
    return [weight * term() for weight, term in terms if weight]
