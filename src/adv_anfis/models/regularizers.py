"""Penalties on a fuzzy head."""

import math

import torch
from torch import Tensor


def imbalance(log_firing: Tensor) -> Tensor:
    """The divergence of the batch's mean firing from even use of the rules."""
    images, rules = log_firing.shape
    log_usage = log_firing.log_softmax(1).logsumexp(0) - math.log(images)
    return (log_usage.exp() * log_usage).sum() + math.log(rules)


def vagueness(log_firing: Tensor) -> Tensor:
    """The mean entropy of each image's firing. With `imbalance`, it is what the rules do not tell about the image."""
    log_shares = log_firing.log_softmax(1)
    return -(log_shares.exp() * log_shares).sum(1).mean()


def crowding(centres: Tensor) -> Tensor:
    """The mean closeness of two rules: 1 if their centres coincide, 0 if they are far apart."""
    rules, features = centres.shape
    products = centres @ centres.T / features
    squared_distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    return (torch.exp(-squared_distances).sum() - rules) / max(1, rules * (rules - 1))


def narrowness(log_growth: Tensor) -> Tensor:
    """How far, in the log domain, widths have fallen below their starting value."""
    return (-log_growth).relu().mean()


def divergence(clean_scores: Tensor, adversarial_scores: Tensor) -> Tensor:
    """Kullback-Leibler, between the softmaxes of logits or of log firing."""
    clean, adversarial = clean_scores.log_softmax(1), adversarial_scores.log_softmax(1)
    return (clean.exp() * (clean - adversarial)).sum(1).mean()
