"""The weights of stored runs."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from adv_anfis.config.own import Own
from adv_anfis.config.own_code import is_own
from adv_anfis.models.classifier import Classifier, build_classifier
from adv_anfis.results.records import RunRecord
from adv_anfis.results.store import RunFolder
from adv_anfis.support.errors import UserError
from adv_anfis.support.hashing import file_digest


def serialize(tensors: Mapping[str, Tensor]) -> bytes:
    plain = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    return safetensors.torch.save(plain)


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


def _check_code(part: Own, stored: str | None, record: RunRecord, allowed: bool) -> None:
    if stored == part.source_digest():
        return
    change = f"The code of {part.target}, or a module that it imports, has changed since this run was made"
    if record.format == 1 and stored and file_digest(part.source_file).startswith(stored):
        warnings.warn(
            f"This run is too old to tell whether a module that {part.target} imports has changed.", stacklevel=3
        )
    elif allowed or not is_own(part.source_file):
        warnings.warn(f"{change}; the model may differ.", stacklevel=3)
    else:
        raise UserError(f"{change}. Restore it, or pass changed_code=True if the model is the same.")


def load_model(
    run_folder: str | Path, device: str | torch.device = "cpu", trust: bool = False, changed_code: bool = False
) -> Classifier:
    """The model of a stored run, in eval mode, from pixels in [0, 1] to logits.

    A run made with a `_target_` that is a function is rebuilt by calling that function, which needs `trust=True`.
    One whose own code has been edited since needs `changed_code=True`.
    """
    folder = RunFolder(Path(run_folder))
    record = folder.read_record()
    if not folder.has_weights(record):
        raise UserError(f"The weights of {run_folder} are missing or damaged. Repeat its `run` command.")
    for name, part in (("model", record.run.model), ("head", record.run.head)):
        if isinstance(part, Own):
            target = part.locate()
            if not trust and not (isinstance(target, type) and issubclass(target, nn.Module)):
                raise UserError(f"Loading {run_folder} would call {part.target}. If you trust it, pass trust=True.")
            _check_code(part, record.run.sources.get(name), record, changed_code)
    data = record.data
    model = build_classifier(record.run.model, record.run.head, data.shape, len(data.classes), (data.mean, data.std))
    load_state(model, safetensors.torch.load_file(folder.weights_path(record.weights)), folder.path)
    return model.to(device)
