"""Finding the logits in whatever a model returns."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from adv_anfis.support.errors import UserError

Place = tuple[str | int, ...]
# Among several outputs, the logits lead by this much in accuracy. One column for each class counts as much.
CLEAR_LEAD = 0.3


def _parts(output: Any) -> Mapping[Any, Any]:
    if isinstance(output, Mapping):
        return output
    if hasattr(output, "logits"):
        return {"logits": output.logits}
    if isinstance(output, tuple | list):
        return dict(enumerate(output))
    return vars(output) if dataclasses.is_dataclass(output) else {}


def _arrays(output: Any, place: Place = ()) -> Iterator[tuple[Place, Tensor]]:
    if isinstance(output, Tensor | np.ndarray):
        yield place, torch.as_tensor(output)
    for key, part in _parts(output).items():
        yield from _arrays(part, (*place, key))


class Logits(nn.Module):
    """Takes the logits out of a model's output, as (N, classes)."""

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place

    def forward(self, output: Any) -> Tensor:
        for key in self.place:
            output = _parts(output)[key]
        # A model that ends in `squeeze()` drops the axis of a batch of one.
        logits: Tensor = torch.atleast_2d(torch.as_tensor(output))
        return logits.flatten(1).float()


def find_logits(outputs: Sequence[Any], count: int, classes: int, labels: Tensor | None = None) -> Logits:
    """From the outputs for some batches of `count` images, of at least `classes` classes."""
    batches = [dict(_arrays(output)) for output in outputs]
    arrays = batches[0]
    rows = {
        place: torch.cat([batch[place].flatten(1) for batch in batches])
        for place, array in arrays.items()
        if array.ndim > 1 and len(array) == count and array.shape[1] > 1 and array.shape[2:].numel() == 1
    }
    if not rows:
        shapes = ", ".join(str(tuple(array.shape)) for array in arrays.values()) or type(outputs[0]).__name__
        raise UserError(
            f"The model should give one logit per class, at least two; for {count} images it gives {shapes}. "
            "A single logit z becomes two with torch.cat([-z, z], 1)."
        )
    named = {place: row for place, row in rows.items() if "logits" in place}
    rows = named or {place: row for place, row in rows.items() if row.shape[1] >= classes} or rows

    def fit(place: Place) -> float:
        accuracy = 0 if labels is None else float((rows[place].argmax(1).to(labels.device) == labels).float().mean())
        return accuracy + 1.5 * CLEAR_LEAD * (rows[place].shape[1] == classes)

    best, *others = sorted(rows, key=fit, reverse=True)
    for other in others:
        if rows[other].shape == rows[best].shape or fit(best) - fit(other) < CLEAR_LEAD:
            first, second = ("".join(f"[{key!r}]" for key in place) for place in (best, other))
            raise UserError(
                f"Both output{first} and output{second} of the model could be its logits. Return only those, "
                f"as in lambda images: model(images){first}, or name them 'logits'."
            )
    return Logits(best)
