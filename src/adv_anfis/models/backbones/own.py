"""The user's own backbone."""

lazy from torch import nn

from adv_anfis.config.own import Own
from adv_anfis.config.parts import Backbone, Shape


class OwnBackbone(Backbone, Own):
    replayable = False

    def build(self, shape: Shape, download: bool) -> nn.Module:
        channels = {"in_channels": shape[0]} if self.accepts("in_channels") else {}
        network: nn.Module = self.locate()(**channels | self.arguments)
        return network
