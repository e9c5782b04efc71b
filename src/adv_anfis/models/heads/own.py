"""The user's own head."""

lazy from torch import nn

from adv_anfis.config.own import Own
from adv_anfis.config.parts import Head


class OwnHead(Head, Own):
    replayable = False

    def build(self, features: int, classes: int) -> nn.Module:
        head: nn.Module = self.locate()(features, classes, **self.arguments)
        return head
