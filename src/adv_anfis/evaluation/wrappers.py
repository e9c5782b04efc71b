"""Modules that each make up for one habit of a user's model."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import torch
from torch import Tensor, nn


class Function(nn.Module):
    """A callable, with the modules that it calls, so that these can be put in eval mode."""

    def __init__(self, function: Callable[[Tensor], Any], called: Iterable[nn.Module]) -> None:
        super().__init__()
        self.function, self.called = function, nn.ModuleList(called)

    def forward(self, images: Tensor) -> Any:
        return self.function(images)


class Copied(nn.Module):
    """Goes before a model that edits its input."""

    def forward(self, images: Tensor) -> Tensor:
        return images.clone()


class WithoutGradient(nn.Module):
    """For a model that fails when asked for one. Its gradient is then 0, which the checks report."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.model(images.detach())
        return logits.to(images.device)


class InFixedMode(nn.Module):
    """For an exported model, which refuses even `eval()`."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def train(self, mode: bool = True) -> Self:
        return self

    def forward(self, images: Tensor) -> Any:
        return self.model(images)


class InBatchesOf(nn.Module):
    """For a model that was exported for one batch size."""

    def __init__(self, size: int, model: nn.Module) -> None:
        super().__init__()
        self.size, self.model = size, model

    def forward(self, images: Tensor) -> Tensor:
        filled = torch.cat([images, images[:1].expand(-len(images) % self.size, -1, -1, -1)])
        return torch.cat([self.model(batch) for batch in filled.split(self.size)])[: len(images)]


class InputOf(nn.Module):
    """What `layer` receives when `model` runs."""

    def __init__(self, layer: nn.Module, model: nn.Module) -> None:
        super().__init__()
        self.layer, self.model = layer, model

    def forward(self, images: Tensor) -> Tensor:
        received: list[Tensor] = []
        with self.layer.register_forward_pre_hook(lambda _, inputs: received.extend(inputs)):
            self.model(images)
        return received[-1]
