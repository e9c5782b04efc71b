"""The optimiser and its learning rate."""

import math

import torch
from torch import nn

from adv_anfis.config.training import TrainSettings

COSINE_WARMUP, ONE_CYCLE_PEAK = 0.05, 0.3


def build_optimizer(model: nn.Module, recipe: TrainSettings, device: torch.device) -> torch.optim.Optimizer:
    decayed: list[nn.Parameter] = []
    spared: list[nn.Parameter] = []
    for name, parameter in model.named_parameters():
        # Decay would pull the centres together and the widths toward 1.
        if parameter.requires_grad:
            (spared if parameter.ndim < 2 or ".premises." in name else decayed).append(parameter)
    groups = [{"params": decayed, "weight_decay": recipe.weight_decay}, {"params": spared, "weight_decay": 0.0}]
    # A tensor, so that a recorded CUDA graph sees it change.
    rate = torch.tensor(recipe.learning_rate, device=device)
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, lr=rate, momentum=0.9, nesterov=True, fused=True)
    return torch.optim.AdamW(groups, lr=rate, fused=True, capturable=device.type == "cuda")


def set_learning_rate(optimizer: torch.optim.Optimizer, recipe: TrainSettings, step: int, steps: int) -> None:
    done = (step + 0.5) / steps
    if recipe.schedule == "cosine":
        share = min(done / COSINE_WARMUP, 0.5 + 0.5 * math.cos(math.pi * done))
    else:
        share = min(done / ONE_CYCLE_PEAK, (1 - done) / (1 - ONE_CYCLE_PEAK))
    for group in optimizer.param_groups:
        group["lr"].fill_(share * recipe.learning_rate)
