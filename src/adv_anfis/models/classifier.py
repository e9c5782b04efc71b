"""A whole model: pixels in [0, 1] to logits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import torch
from torch import Tensor, nn

from adv_anfis.config.parts import Backbone, Head, Normalization, Shape
from adv_anfis.models.heads.none import NoHead
from adv_anfis.models.outputs import find_logits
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
        # For a model that was trained elsewhere and returns more than its logits
        self.select: nn.Module = nn.Identity()

    @property
    def body(self) -> nn.Module:
        """Everything before the head."""
        return nn.Sequential(self.normalize, self.backbone, self.select, nn.Flatten())

    def features(self, pixels: Tensor) -> Tensor:
        return torch.flatten(self.select(self.backbone(self.normalize(pixels))), 1)

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(pixels))
        return logits

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self.frozen)
        return self


def build_classifier(
    model: Backbone,
    head: Head,
    shape: Shape,
    classes: int,
    normalization: Normalization,
    seed: int = 0,
    download: bool = False,
) -> Classifier:
    """Backbone and head have separate random streams, so that all heads start from the same backbone."""
    with seeded(seed, "backbone"):
        backbone = model.build(shape, download).requires_grad_(not model.is_frozen)
    normalize = Normalize(*model.normalization(backbone) or normalization)
    classifier = Classifier(normalize, backbone, nn.Identity(), model.is_frozen)
    with seeded(seed, "head"), evaluating(classifier), torch.no_grad():
        if isinstance(head, NoHead):
            with _blaming(f"model={model.name}", shape):
                output = backbone(normalize(torch.zeros(2, *shape)))
            if not isinstance(output, Tensor) or output.ndim < 2:
                classifier.select = find_logits([output], 2, classes)
        width = _trial_pass(classifier, f"model={model.name}", shape)
        classifier.head = head.build(width, classes).eval()
        if (outputs := _trial_pass(classifier, f"head={head.name}", shape)) != classes:
            raise UserError(f"{model.name} with head={head.name} gives {outputs} outputs for {classes} classes.")
    return classifier.eval()


@contextmanager
def _blaming(culprit: str, shape: Shape) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AssertionError, TypeError, ValueError) as error:
        raise UserError(f"{culprit} fails on images of shape {shape} (channels, height, width): {error}") from error


def _trial_pass(classifier: Classifier, culprit: str, shape: Shape) -> int:
    with _blaming(culprit, shape):
        if len(outputs := classifier(torch.zeros(2, *shape))) != 2:
            raise ValueError(f"it gives {len(outputs)} rows for 2 images")
        return int(outputs.shape[1])
