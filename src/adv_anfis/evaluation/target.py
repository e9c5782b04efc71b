"""The model under attack: its judge, its search copies, and what a first look at it shows."""

import copy
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from adv_anfis.accelerate.chunks import Chunks
from adv_anfis.accelerate.copies import Copies
from adv_anfis.accelerate.devices import fast_dtype
from adv_anfis.accelerate.goals import MISCLASSIFY, Goal
from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.base import Ball
from adv_anfis.data.tensors import Images
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.heads import FuzzyHead
from adv_anfis.models.scopes import seeded
from adv_anfis.support.errors import UserError

PROBES = 16
VOTES = 51


@dataclass(frozen=True)
class Verdict:
    examples: Tensor
    broken: Tensor
    margin: Tensor


class Judge:
    """The original float32 model. Nothing else may call an image broken."""

    def __init__(self, original: Network, seed: int) -> None:
        self.network = original.altered(draws=VOTES) if original.is_random else original
        self.seed = seed

    def score(self, images: Tensor, labels: Tensor, goal: Goal = MISCLASSIFY) -> tuple[Tensor, Tensor]:
        def vote() -> tuple[Tensor, Tensor]:
            with seeded(self.seed, "judge"):
                return self.network.score(goal, images, labels)

        return self.network.chunks.retrying(vote)

    def __call__(self, candidates: Tensor, images: Tensor, labels: Tensor, ball: Ball, goal: Goal) -> Verdict:
        examples = ball.project(candidates, images)
        holds, margin = self.score(examples, labels, goal)
        return Verdict(examples, ~holds, margin)


def _in_float32_on(model: nn.Module, device: torch.device) -> nn.Module:
    tensors = [*model.parameters(), *model.buffers()]
    usable = all(
        tensor.device == device
        and not tensor.is_inference()
        and (tensor.dtype == torch.float32 or not tensor.is_floating_point())
        for tensor in tensors
    )
    return model if usable else copy.deepcopy(model).to(device, torch.float32)


class Target:
    """The caller keeps `model` in eval mode for as long as this is in use."""

    def __init__(self, model: nn.Module, images: Images, seed: int) -> None:
        self.model, self.images, self.seed = _in_float32_on(model, images.device), images, seed
        body, head = (
            (self.model.body, self.model.head) if type(self.model) is Classifier else (self.model, nn.Identity())
        )
        probes = images.take(torch.arange(min(PROBES, len(images))))
        pixels = probes.pixels()
        with seeded(seed, "probe"):
            network = Network(body, head, self._measured(pixels[:1]))
            first, second = (network.chunks.retrying(lambda: network(pixels)) for _ in range(2))
            self.classes = _checked_classes(first, images.labels)
            self.findings = _findings(first, second)
            if "randomized" in self.findings:
                network = network.altered(is_random=True, slack=2 * float((first - second).nan_to_num().abs().max()))
            self.copies = network.chunks.retrying(
                lambda: Copies(network, pixels, probes.labels, fast_dtype(images.device))
            )
        self.chunks, self.judge = network.chunks, Judge(network, seed)
        self.is_random, self.has_rules = network.is_random, isinstance(head, FuzzyHead)

    def _measured(self, image: Tensor) -> Chunks:
        try:
            return Chunks.for_model(self.model, image)
        except RuntimeError as error:
            raise UserError(
                f"The model fails on images of shape {tuple(image.shape[1:])} (channels, height, width): {error}"
            ) from error

    @cached_property
    def clean(self) -> tuple[Tensor, Tensor]:
        """Which images are classified correctly, and their margins."""
        scores = [self.judge.score(part.pixels(), part.labels) for part in self.images.batches(batch_size(self.images))]
        correct, margin = (torch.cat(parts) for parts in zip(*scores, strict=True))
        return correct, margin


def batch_size(images: Images, scale: float = 1) -> int:
    """The logical batch: fixed, since Square shares its windows across one and results must not depend on memory."""
    pixels = 2**24 if images.device.type == "cuda" else 2**19
    return max(16, int(scale * pixels) // (images.store.shape[2] * images.store.shape[3]))


def _checked_classes(logits: Tensor, labels: Tensor) -> int:
    if logits.ndim != 2 or logits.shape[1] < 2:
        raise UserError(f"The model should give one logit per class, at least two; it gives {tuple(logits.shape[1:])}.")
    if labels.min() < 0 or labels.max() >= logits.shape[1]:
        raise UserError(
            f"The labels run from {int(labels.min())} to {int(labels.max())}, but the model has {logits.shape[1]} "
            "classes. Number them from 0."
        )
    return logits.shape[1]


def _findings(first: Tensor, second: Tensor) -> tuple[str, ...]:
    """From two passes over the same images."""
    spread = (first - first.mean(1, keepdim=True)).nan_to_num(0, 0, 0).abs().max()
    checks = {
        "randomized": (first - second).nan_to_num().abs().max() > 1e-4 * spread,
        "probabilities": (first >= 0).all() & ((first.sum(1) - 1).abs() < 1e-3).all(),
    }
    return tuple(name for name, found in checks.items() if found)
