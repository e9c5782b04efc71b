"""What an attack tries to bring about."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Score(NamedTuple):
    # Whether the model still stands, as the judge sees it
    holds: Tensor
    # How firmly: negative once it is broken
    margin: Tensor
    # What the attack climbs
    loss: Tensor


def split_scores(scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's own score, and all scores with that one masked out."""
    return scores.gather(1, labels[:, None])[:, 0], scores.scatter(1, labels[:, None], -torch.inf)


def score_logits(logits: Tensor, labels: Tensor) -> Score:
    own, others = split_scores(logits, labels)
    holds = (logits.argmax(1) == labels) & logits.amax(1).isfinite()
    # This loss has cross-entropy's direction, but its gradient does not underflow on a confident model.
    return Score(holds, own - others.amax(1), others.logsumexp(1) - own)


@dataclass(frozen=True)
class Goal:
    """Misclassification. Subclasses pursue it another way, or pursue something else. Goals of a class are equal."""

    def annotate(self, head: nn.Module, features: Tensor, labels: Tensor) -> Tensor:
        """What `score` needs to know of each clean image."""
        return labels

    def score(self, head: nn.Module, features: Tensor, labels: Tensor) -> Score:
        return score_logits(head(features), labels)


class CrossEntropy(Goal):
    """Plain PGD's loss, underflow and all."""

    def score(self, head: nn.Module, features: Tensor, labels: Tensor) -> Score:
        logits = head(features)
        return score_logits(logits, labels)._replace(loss=nn.functional.cross_entropy(logits, labels, reduction="none"))


class Toward(Goal):
    """`labels` has two columns: the true class, and the one aimed at. The true one again aims at the nearest other."""

    def score(self, head: nn.Module, features: Tensor, labels: Tensor) -> Score:
        logits = head(features)
        score, (own, target) = score_logits(logits, labels[:, 0]), logits.gather(1, labels).unbind(1)
        return score._replace(loss=torch.where(labels[:, 0] == labels[:, 1], -score.margin, target - own))


MISCLASSIFY, TOWARD = Goal(), Toward()
