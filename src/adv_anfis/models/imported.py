"""Checkpoints that were made elsewhere. Nothing here runs code from a file."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from adv_anfis.models.classifier import Classifier
from adv_anfis.models.weights import load_state
from adv_anfis.support.errors import UserError

WRAPPER_PREFIX = re.compile(r"(^|(?<=\.))_orig_mod\.")
NESTED_UNDER = ("state_dict", "model_state_dict", "model", "net")


def read_state(path: Path) -> dict[str, Tensor]:
    """A state dict, without the prefixes that `torch.compile` and data-parallel wrappers add."""
    state: Any
    try:
        if path.suffix == ".safetensors":
            state = safetensors.torch.load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, safetensors.SafetensorError, RuntimeError, EOFError, KeyError) as error:
        raise UserError(
            f"{path} is damaged or holds more than tensors. Save it with torch.save(model.state_dict(), path)."
        ) from error
    if isinstance(state, Mapping):
        state = next((state[key] for key in NESTED_UNDER if isinstance(state.get(key), Mapping)), state)
    if not isinstance(state, Mapping) or not all(isinstance(value, Tensor) for value in state.values()):
        raise UserError(f"{path} is not a state dict. Save it with torch.save(model.state_dict(), path).")
    plain = {WRAPPER_PREFIX.sub("", name): tensor for name, tensor in state.items()}
    while plain and all(name.startswith("module.") for name in plain):
        plain = {name.removeprefix("module."): tensor for name, tensor in plain.items()}
    return plain


def import_weights(model: Classifier, path: Path, normalization_given: bool) -> None:
    """Load a model trained elsewhere: a whole classifier, or, with head=none, the backbone alone."""
    state = read_state(path)
    bare = isinstance(model.head, nn.Identity) and not any(name.startswith("backbone.") for name in state)
    own_normalization = {} if bare else model.normalize.state_dict(prefix="normalize.")
    load_state(model.backbone if bare else model, own_normalization | state, path)
    if not normalization_given and (bare or "normalize.mean" not in state):
        raise UserError(
            f"{path} does not say how its input was normalised, and a guess would give wrong numbers. "
            "Set dataset.mean and dataset.std as in its training (0 and 1 if it takes pixels in [0, 1])."
        )
