"""Goals that aim at a fuzzy head's rules."""

import torch
from torch import Tensor, nn

from adv_anfis.accelerate.goals import Goal, Score, score_logits
from adv_anfis.models.fuzzy import FuzzyHead


def _opened(head: nn.Module, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Log firing, each rule's own answer, and the logits."""
    assert isinstance(head, FuzzyHead)
    log_firing, outputs = head.premises(features), head.consequents(features)
    return log_firing, head.votes(outputs), head.combine(log_firing, outputs)


class WrongRule(Goal):
    """Misclassification, by raising the chance that the image lands in a rule that would get it wrong."""

    def score(self, head: nn.Module, features: Tensor, labels: Tensor) -> Score:
        log_firing, votes, logits = _opened(head, features)
        labels = labels.view(len(labels), -1)[:, 0]
        errs = votes.argmax(2) != labels[:, None]
        share = log_firing.log_softmax(1).masked_fill(~errs, torch.finfo(logits.dtype).min).logsumexp(1)
        # With no such rule, or once the image is in one, the ordinary loss does the work.
        score = score_logits(logits, labels)
        return score._replace(loss=torch.where(errs.any(1) & (share.exp() < 0.5), share, score.loss))


class OtherRule(Goal):
    """The same label from another winning rule."""

    def annotate(self, head: nn.Module, features: Tensor, labels: Tensor) -> Tensor:
        return torch.stack([labels, _opened(head, features)[0].argmax(1)], 1)

    def score(self, head: nn.Module, features: Tensor, labels: Tensor) -> Score:
        log_firing, _, logits = _opened(head, features)
        label, rule = score_logits(logits, labels[:, 0]), score_logits(log_firing, labels[:, 1])
        loss = torch.where(label.holds, rule.loss, -label.loss)
        return Score(rule.holds | ~label.holds, torch.maximum(rule.margin, -label.margin), loss)


class KeepFiring(Goal):
    """Misclassification at as high a total firing as can be had, to slip past a detector of low firing."""

    def annotate(self, head: nn.Module, features: Tensor, labels: Tensor) -> Tensor:
        return torch.stack([labels, _opened(head, features)[0].logsumexp(1)], 1)

    def score(self, head: nn.Module, features: Tensor, labels: Tensor) -> Score:
        log_firing, _, logits = _opened(head, features)
        score, total = score_logits(logits, labels[:, 0].long()), log_firing.logsumexp(1)
        # Best is the clean image's own firing; anything adversarial beats anything that is not.
        shortfall = (total - labels[:, 1]).abs()
        margin = torch.where(score.holds, score.margin, -1 / (1 + shortfall))
        return Score(score.holds, margin, torch.where(score.holds, score.loss, -shortfall))
