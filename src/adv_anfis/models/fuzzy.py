"""Fuzzy inference systems, from feature vectors to logits."""

import torch
from torch import Tensor, nn

from adv_anfis.models.premises import Premises


class FuzzyHead(nn.Module):
    """A Takagi-Sugeno-Kang system: the logits are the rules' consequents, weighted by their normalised firing."""

    def __init__(self, premises: Premises, classes: int, order: int) -> None:
        super().__init__()
        self.rules, features = premises.centres.shape
        self.premises = premises
        self.consequents = self._consequents(features, classes, order)

    def _consequents(self, features: int, classes: int, order: int) -> nn.Module:
        return nn.Linear(features, self.rules * classes) if order else _Constants(self.rules * classes)

    def contributions(self, log_firing: Tensor, outputs: Tensor) -> Tensor:
        """Each rule's share of the logits: (images, rules, classes)."""
        return log_firing.softmax(1).unsqueeze(2) * self.votes(outputs)

    def votes(self, outputs: Tensor) -> Tensor:
        """The logits if a rule fired alone: (images, rules, classes)."""
        return outputs.reshape(outputs.shape[0], self.rules, -1)

    def combine(self, log_firing: Tensor, outputs: Tensor) -> Tensor:
        return self.contributions(log_firing, outputs).sum(1)

    def forward(self, features: Tensor) -> Tensor:
        return self.combine(self.premises(features), self.consequents(features))


class _Constants(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.randn(count))

    def forward(self, features: Tensor) -> Tensor:
        return self.bias.expand(features.shape[0], -1)


class ClassRulesHead(FuzzyHead):
    """DCNFIS: rule k speaks for class k alone, and its logit is its log firing plus its linear consequent."""

    def _consequents(self, features: int, classes: int, order: int) -> nn.Module:
        return nn.Linear(features, classes)

    def contributions(self, log_firing: Tensor, outputs: Tensor) -> Tensor:
        return torch.diag_embed(self.combine(log_firing, outputs))

    def votes(self, outputs: Tensor) -> Tensor:
        return torch.eye(self.rules, device=outputs.device).expand(len(outputs), -1, -1)

    def combine(self, log_firing: Tensor, outputs: Tensor) -> Tensor:
        return log_firing.log_softmax(1) + outputs
