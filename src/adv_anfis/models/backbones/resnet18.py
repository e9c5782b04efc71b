"""torchvision's ResNet18."""

from typing import Any, Literal

lazy from torch import nn
lazy from torchvision.models import resnet18

from adv_anfis.config.parts import SMALL_SIDE, Backbone, Shape


class ResNet18(Backbone):
    kind: Literal["resnet18"]
    stem: Literal["standard", "small"] | None = None

    def implied(self, shape: Shape) -> dict[str, Any]:
        return {"stem": "small" if shape[1] * shape[2] <= SMALL_SIDE**2 else "standard"}

    def build(self, shape: Shape, download: bool) -> nn.Module:
        network: nn.Module = resnet18()
        if self.explicit(shape).stem == "small":
            network.conv1, network.maxpool = nn.Conv2d(shape[0], 64, 3, padding=1, bias=False), nn.Identity()
        else:
            network.conv1 = nn.Conv2d(shape[0], 64, 7, stride=2, padding=3, bias=False)
        network.fc = nn.Identity()
        return network
