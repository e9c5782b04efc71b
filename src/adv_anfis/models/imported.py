"""Finding a model's weights in a checkpoint that was saved elsewhere."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from adv_anfis.config.training import DatasetSettings
from adv_anfis.models.checkpoints import read_checkpoint
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.weights import load_state
from adv_anfis.support.errors import UserError

# What `torch.compile` and data-parallel wrappers add to a name
WRAPPERS = ("_orig_mod", "module")
# Where a checkpoint has several sets of weights, these hold its main one.
USUAL_KEYS = ("state_dict.", "model_state_dict.", "model.", "net.")


def _plain(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in WRAPPERS)


@dataclass(frozen=True)
class _Entry:
    tensor: Tensor
    # The keys that lead to the dict that holds it
    holder: tuple[str, ...]


def _prefixes(module: nn.Module, entries: dict[str, _Entry]) -> Counter[str]:
    """For each prefix, how many of the module's names the file has behind it."""
    expected = {_plain(name) for name in module.state_dict() if not name.startswith("normalize.")}
    splits = ((name[:at], name[at:]) for name in entries for at in range(len(name)) if not at or name[at - 1] == ".")
    return Counter(prefix for prefix, rest in splits if rest in expected)


def _choose_prefix(counts: Counter[str], entries: dict[str, _Entry], path: Path) -> tuple[str, list[str]]:
    best = sorted(prefix for prefix, count in counts.items() if count == max(counts.values())) or [""]
    usual = [prefix for prefix in best if prefix in ("", *USUAL_KEYS)]
    if len(best) > 1 and len(usual) != 1:
        choices = " or ".join(f"weights_key={prefix[:-1]}" for prefix in best)
        raise UserError(f"{path} holds several sets of weights that fit the model. Choose one: {choices}.")
    (prefix,) = usual or best
    holders = {entry.holder for name, entry in entries.items() if name.startswith(prefix)}
    # Tensors in the same state dict may be a layer or a normalisation that the model here lacks.
    if beside := [name for name, entry in entries.items() if entry.holder in holders and not name.startswith(prefix)]:
        raise UserError(
            f"{path} holds {', '.join(beside[:3])}{', …' * (len(beside) > 3)} beside the model's weights. "
            f"If these play no part in its answers, set weights_key={prefix[:-1]}."
        )
    others = ", ".join(other[:-1] for other in best if other != prefix)
    return prefix, [f"The checkpoint's {others} was left out; weights_key chooses it."] * bool(others)


def import_weights(model: Classifier, path: Path, dataset: DatasetSettings, key: str | None = None) -> list[str]:
    """Load a whole classifier or, with head=none, the backbone alone. Returns notes on what was left out."""
    within = f"{_plain(key)}.".lstrip(".") if key else ""
    entries = {
        name.removeprefix(within): _Entry(tensor, place[:-1])
        for place, tensor in read_checkpoint(path).items()
        if (name := _plain(".".join(place))).startswith(within)
    }
    if not entries:
        raise UserError(f"weights_key={key}: {path} holds nothing under this key.")
    bare = isinstance(model.head, nn.Identity) and not _prefixes(model, entries)
    module = model.backbone if bare else model
    prefix, notes = _choose_prefix(_prefixes(module, entries), entries, path)
    own_names = {_plain(name): name for name in module.state_dict()}
    state = {
        own_names.get(rest := name.removeprefix(prefix), rest): entry.tensor
        for name, entry in entries.items()
        if name.startswith(prefix)
    }
    # A timm backbone starts with the constants of its pretraining.
    for constant, given in (("mean", dataset.mean), ("std", dataset.std)):
        if given:
            model.normalize.get_buffer(constant).copy_(torch.tensor(given).view(-1, 1, 1))
    load_state(module, ({} if bare else model.normalize.state_dict(prefix="normalize.")) | state, path)
    if not bare and "normalize.mean" in state:
        notes += ["The checkpoint's own normalisation is used, not dataset.mean and dataset.std."] * bool(dataset.mean)
    elif not (dataset.mean and dataset.std):
        raise UserError(
            f"{path} does not say how its input was normalised, and a guess would give wrong numbers. "
            "Set dataset.mean and dataset.std as in its training (0 and 1 if it takes pixels in [0, 1])."
        )
    return notes
