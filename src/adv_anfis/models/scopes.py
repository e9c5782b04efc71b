"""Scopes that give back what they change: the global random state, and a model's mode and buffers."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import nn

from adv_anfis.support.hashing import derive_seed


@contextmanager
def seeded(*parts: object) -> Iterator[int]:
    """Seed the global generators from `parts`, and give the caller's state back afterwards.

    Of the GPUs only the current one takes part, and only once it is in use: `torch.manual_seed` would visit them all.
    """
    seed = derive_seed(*parts)
    gpus: list[Any] = [torch.cuda] * torch.cuda.is_initialized() + [torch.mps] * torch.mps.is_available()
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            restore.callback(gpu.set_rng_state, gpu.get_rng_state())
            gpu.manual_seed(seed)
        yield seed


def _set_mode(model: nn.Module, modes: dict[nn.Module, bool]) -> None:
    # Layers may do more in `train` than set their flag; exported ones refuse the call.
    with suppress(NotImplementedError):
        model.train(modes[model])
    for module, training in modes.items():
        module.training = training


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put a model in eval mode, and each of its layers back as it was afterwards."""
    modes = {module: module.training for module in model.modules()}
    _set_mode(model, dict.fromkeys(modes, False))
    try:
        yield
    finally:
        _set_mode(model, modes)


@contextmanager
def keeping_buffers(model: nn.Module) -> Iterator[None]:
    """Counters and quantisation observers change in eval mode too."""
    kept = [
        (module, name, buffer, buffer.clone())
        for module in model.modules()
        for name, buffer in module.named_buffers(recurse=False)
        if not (nn.parameter.is_lazy(buffer) or buffer.is_inference())
    ]
    try:
        yield
    finally:
        for module, name, buffer, before in kept:
            setattr(module, name, buffer)
            if not buffer.equal(before):
                buffer.data = before
