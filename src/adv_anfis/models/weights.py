"""Weights in files. Nothing here unpickles objects."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from adv_anfis.config.own import Own
from adv_anfis.models.classifier import Classifier, build_classifier
from adv_anfis.results.store import RunFolder
from adv_anfis.support.errors import UserError

WRAPPER_PREFIX = re.compile(r"(^|(?<=\.))_orig_mod\.")
NESTED_UNDER = ("state_dict", "model_state_dict", "model", "net")


def serialize(tensors: Mapping[str, Tensor]) -> bytes:
    plain = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    return safetensors.torch.save(plain)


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


def load_state(module: nn.Module, state: Mapping[str, Tensor], path: Path) -> None:
    expected = module.state_dict()
    faults = {
        "missing": [name for name in expected if name not in state and "num_batches_tracked" not in name],
        "unexpected": [name for name in state if name not in expected],
        "of another shape": [name for name in state if name in expected and state[name].shape != expected[name].shape],
    }
    if any(faults.values()):
        listed = (
            f"{len(names)} {fault} ({', '.join(names[:6])}{', …' * (len(names) > 6)})"
            for fault, names in faults.items()
            if names
        )
        raise UserError(f"The keys of {path} do not fit the model: {'; '.join(listed)}.")
    module.load_state_dict(state, strict=False)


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


def load_model(run_folder: str | Path, device: str | torch.device = "cpu", trust: bool = False) -> Classifier:
    """The model of a stored run, in eval mode, from pixels in [0, 1] to logits.

    A run made with a `_target_` that is a function is rebuilt by calling that function, which needs `trust=True`.
    """
    folder = RunFolder(Path(run_folder))
    record = folder.read_record()
    if not folder.has_weights(record):
        raise UserError(f"The weights of {run_folder} are missing or damaged. Repeat its `run` command.")
    for part in (record.run.model, record.run.head):
        if isinstance(part, Own) and not trust:
            target = part.locate()
            if not (isinstance(target, type) and issubclass(target, nn.Module)):
                raise UserError(f"Loading {run_folder} would call {part.target}. If you trust it, pass trust=True.")
    data = record.data
    model = build_classifier(record.run.model, record.run.head, data.shape, len(data.classes), (data.mean, data.std))
    load_state(model, read_state(folder.weights_path(record.weights)), folder.path)
    return model.to(device)
