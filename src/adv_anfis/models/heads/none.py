"""For a backbone that gives logits by itself."""

from typing import Literal

lazy from torch import nn

from adv_anfis.config.parts import Head


class NoHead(Head):
    kind: Literal["none"]

    def build(self, features: int, classes: int) -> nn.Module:
        return nn.Identity()
