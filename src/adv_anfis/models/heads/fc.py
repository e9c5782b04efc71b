"""One linear layer."""

from typing import Literal

lazy from torch import nn

from adv_anfis.config.parts import Head


class Fc(Head):
    kind: Literal["fc"]

    def build(self, features: int, classes: int) -> nn.Module:
        return nn.Linear(features, classes)
