"""The normalisation that a model given to `evaluate` expects before its first layer."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.adapter import PROBES, adapted
from adv_anfis.evaluation.target import attackable
from adv_anfis.models.classifier import Normalize
from adv_anfis.support.errors import UserError

type Constants = float | Sequence[float] | Tensor | None
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
COMPARED_IMAGES = 64


def _layer(mean: Constants, std: Constants, images: Images) -> nn.Module:
    means, stds = (np.ravel(torch.as_tensor(np.nan if each is None else each).tolist()) for each in (mean, std))
    channels = images.store.shape[1]
    if not (
        {len(means), len(stds)} <= {1, channels if channels > 1 else 3} and np.isfinite(means).all() and all(stds > 0)
    ):
        raise UserError("Give both mean and std, each as one number or one for each channel; std is above 0.")
    return Normalize(means.tolist(), stds.tolist()).to(images.device)


@torch.no_grad()
def _accuracy(model: nn.Module, images: Images) -> float:
    logits = torch.cat([model(batch.pixels()) for batch in images.batches(PROBES)])
    return float((logits.argmax(1) == images.labels).float().mean())


def _check_library_model(model: Any, images: Images) -> None:
    """Models of timm and transformers hold no normalisation, though their published weights need one."""
    if hasattr(model, "pretrained_cfg") and {"mean", "std"} <= set(model.pretrained_cfg):
        usual = model.pretrained_cfg
        advice = f"mean={usual['mean']}, std={usual['std']}"
    elif getattr(model, "main_input_name", None) == "pixel_values":
        usual, advice = IMAGENET, "mean=processor.image_mean, std=processor.image_std"
    else:
        return
    advice = f"Pass {advice}; or mean=0, std=1 if it was trained on pixels in [0, 1]."
    if len(usual["mean"]) == images.store.shape[1]:
        sample = images.take(torch.arange(min(COMPARED_IMAGES, len(images))))
        with attackable(model, images.device):
            plain = adapted(model, images)
            without = _accuracy(plain, sample)
            normalized = _accuracy(nn.Sequential(_layer(usual["mean"], usual["std"], images), plain), sample)
        if normalized > max(0.5, without + 0.05):
            raise UserError(
                f"The model gets {normalized:.0%} right on normalised images, {without:.0%} as they are. {advice}"
            )
    warnings.warn(f"Such a model usually expects normalised images. {advice}", stacklevel=4)


def with_normalization(model: nn.Module, images: Images, mean: Constants, std: Constants) -> nn.Module:
    if mean is None and std is None:
        _check_library_model(model, images)
        return model
    return nn.Sequential(_layer(mean, std, images), model)
