"""A whole model: pixels in [0, 1] to logits."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from adv_anfis.config.models import BackboneSettings, HeadSettings, TimmSettings
from adv_anfis.models.backbones import build_backbone
from adv_anfis.models.heads import build_head
from adv_anfis.models.scopes import evaluating, seeded
from adv_anfis.support.errors import UserError


class Normalize(nn.Module):
    """Per channel. With constants for three channels it also turns a grey image into a colour one."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std


class Classifier(nn.Module):
    def __init__(self, normalize: nn.Module, backbone: nn.Module, head: nn.Module, frozen: bool = False) -> None:
        super().__init__()
        self.normalize, self.backbone, self.head, self.frozen = normalize, backbone, head, frozen

    @property
    def body(self) -> nn.Module:
        """Everything before the head."""
        return nn.Sequential(self.normalize, self.backbone, nn.Flatten())

    def features(self, pixels: Tensor) -> Tensor:
        return torch.flatten(self.backbone(self.normalize(pixels)), 1)

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(pixels))
        return logits

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self.frozen)
        return self


def build_classifier(
    model: BackboneSettings,
    head: HeadSettings,
    shape: tuple[int, int, int],
    classes: int,
    normalization: tuple[Sequence[float], Sequence[float]],
    seed: int = 0,
    download: bool = False,
) -> Classifier:
    """Backbone and head have separate random streams, so that all heads start from the same backbone."""
    with seeded(seed, "backbone"):
        backbone = build_backbone(model, shape, download)
    frozen = isinstance(model, TimmSettings) and model.frozen
    if isinstance(model, TimmSettings):
        timm_config: dict[str, Sequence[float]] = backbone.pretrained_cfg  # type: ignore[assignment]
        normalization = timm_config["mean"], timm_config["std"]
    classifier = Classifier(Normalize(*normalization), backbone.requires_grad_(not frozen), nn.Identity(), frozen)
    with seeded(seed, "head"), evaluating(classifier), torch.no_grad():
        width = _trial_pass(classifier, f"model={model.name}", shape)
        classifier.head = build_head(head, width, classes).eval()
        if (outputs := _trial_pass(classifier, f"head={head.name}", shape)) != classes:
            raise UserError(f"{model.name} with head={head.name} gives {outputs} outputs for {classes} classes.")
    return classifier.eval()


def _trial_pass(classifier: Classifier, culprit: str, shape: tuple[int, int, int]) -> int:
    try:
        return int(classifier(torch.zeros(2, *shape)).shape[1])
    except (RuntimeError, AssertionError, TypeError, ValueError) as error:
        raise UserError(f"{culprit} fails on images of shape {shape} (channels, height, width): {error}") from error
