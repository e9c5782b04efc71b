"""A control for capacity: one hidden layer, with as many parameters as an ANFIS head of `rules` rules."""

from typing import Literal

lazy from torch import nn

from adv_anfis.config.parts import Head, Rules


class Mlp(Head):
    kind: Literal["mlp"]
    rules: Rules

    def build(self, features: int, classes: int) -> nn.Module:
        anfis_parameters = self.rules * (2 * features + (features + 1) * classes)
        hidden = max(1, round((anfis_parameters - classes) / (features + 1 + classes)))
        return nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, classes))
