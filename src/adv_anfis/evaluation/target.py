"""The model under attack: its judge, its search copies, and what a first look at it shows."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property

import torch
from torch import Tensor, nn

from adv_anfis.accelerate.chunks import Chunks
from adv_anfis.accelerate.copies import Copies
from adv_anfis.accelerate.devices import fast_dtype, running_on
from adv_anfis.accelerate.network import Network
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.adapter import PROBES, adapted, body_and_head
from adv_anfis.evaluation.judge import Judge
from adv_anfis.models.scopes import evaluating, keeping_buffers, seeded
from adv_anfis.support.errors import UserError


def _uncompiled() -> AbstractContextManager[object]:
    """A compiled model would be compiled again for each batch size. Nothing is compiled before Dynamo is imported."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


@contextmanager
def attackable(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Whatever the caller has switched on or off, the model runs in eval mode, in float32 and with gradients."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        running_on(device),
        evaluating(model),
        keeping_buffers(model),
        _uncompiled(),
    ):
        yield


class Target:
    """The caller keeps `model` in eval mode for as long as this is in use: see `attackable`."""

    def __init__(self, model: nn.Module, images: Images, seed: int) -> None:
        self.images, self.seed = images, seed
        probes = images.take(torch.arange(min(PROBES, len(images))))
        pixels = probes.pixels()
        with seeded(seed, "adapter"):
            self.model = adapted(model, images)
            body, head = body_and_head(self.model, pixels[:2])
        with seeded(seed, "probe"):
            network = Network(body, head, Chunks.for_model(self.model, pixels[:1]))
            first, second = (network.chunks.retrying(lambda: network(pixels)) for _ in range(2))
            _check_classes(first, images.labels)
            self.findings = _findings(first, second)
            if "randomized" in self.findings:
                network = network.altered(is_random=True, slack=2 * float((first - second).nan_to_num().abs().max()))
            self.copies = network.chunks.retrying(
                lambda: Copies(network, pixels, probes.labels, fast_dtype(images.device))
            )
        self.chunks = network.chunks

    def judge(self) -> Judge:
        """One that has seen nothing yet."""
        return Judge(self.copies.original, self.images, self.seed)

    @cached_property
    def clean(self) -> tuple[Tensor, Tensor]:
        """Which images are classified correctly, and their margins."""
        judge = self.judge()
        scores = [judge.score(part.pixels(), part.labels) for part in self.images.batches(batch_size(self.images))]
        correct, margin = (torch.cat(parts) for parts in zip(*scores, strict=True))
        return correct, margin


def batch_size(images: Images, scale: float = 1) -> int:
    """The logical batch: fixed, since Square shares its windows across one and results must not depend on memory."""
    pixels = 2**24 if images.device.type == "cuda" else 2**19
    return max(16, int(scale * pixels) // (images.store.shape[2] * images.store.shape[3]))


def _check_classes(logits: Tensor, labels: Tensor) -> None:
    if labels.min() < 0 or labels.max() >= logits.shape[1]:
        raise UserError(
            f"The labels run from {int(labels.min())} to {int(labels.max())}, but the model has {logits.shape[1]} "
            "classes. Number them from 0."
        )


def _findings(first: Tensor, second: Tensor) -> tuple[str, ...]:
    """From two passes over the same images."""
    spread = (first - first.mean(1, keepdim=True)).nan_to_num(0, 0, 0).abs().max()
    checks = {
        "randomized": (first - second).nan_to_num().abs().max() > 1e-4 * spread,
        "probabilities": (first >= 0).all() & ((first.sum(1) - 1).abs() < 1e-3).all(),
    }
    return tuple(name for name, found in checks.items() if found)
