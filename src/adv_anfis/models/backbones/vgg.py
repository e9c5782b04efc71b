"""Three pairs of convolutions, and a hidden layer of 256 features."""

from typing import Literal

lazy from torch import nn

from adv_anfis.config.parts import Backbone, Shape
lazy from adv_anfis.models.backbones.layers import block, shrinking_stem


class Vgg(Backbone):
    kind: Literal["vgg"]

    def build(self, shape: Shape, download: bool) -> nn.Module:
        layers, (channels, height, width) = shrinking_stem(*shape)
        for filters in (64, 128, 256):
            layers += [*block(channels, filters), *block(filters, filters, pool=True)]
            channels = filters
        hidden = nn.Linear(channels * (height // 8) * (width // 8), 256, bias=False)
        return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.3), hidden, nn.BatchNorm1d(256), nn.ReLU(inplace=True))
