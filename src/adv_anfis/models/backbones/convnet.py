"""Without batch norm: with it, `protocol=normalized` takes MNIST to chance, where the paper reports 98%."""

from typing import Annotated, Literal

from pydantic import Field
lazy from torch import nn

from adv_anfis.config.parts import Backbone, Shape
lazy from adv_anfis.models.backbones.layers import block, shrinking_stem


class ConvNet(Backbone):
    kind: Literal["convnet"]
    dropout: Annotated[float, Field(ge=0, lt=1)]

    def build(self, shape: Shape, download: bool) -> nn.Module:
        layers, (channels, _, _) = shrinking_stem(*shape)
        for width, pool in ((32, True), (64, False), (64, True)):
            layers += block(channels, width, pool, norm=False)
            channels = width
        return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(self.dropout))
