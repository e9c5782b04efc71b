"""Keeping the adversarial examples that the judge has verified."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.target import Target


@dataclass
class Examples:
    """Each image's first example, which also holds at every larger ε."""

    most: float = math.inf
    parts: list[tuple[Tensor, Tensor, Tensor]] = field(default_factory=list)

    def __call__(self, rows: Tensor, examples: Tensor, eps: float) -> None:
        count = int(min(len(rows), self.most - sum(len(part[0]) for part in self.parts)))
        if count:
            self.parts.append(
                (rows[:count].cpu(), examples[:count].cpu().clone(), torch.full([count], eps, dtype=torch.float64))
            )

    def tensors(self, images: Images) -> dict[str, Tensor]:
        """`rows`, `adversarial`, `eps` and `labels`, by row."""
        nothing = torch.zeros(0, dtype=torch.long), torch.zeros(0, *images.store.shape[1:]), torch.zeros(0).double()
        rows, adversarial, eps = (torch.cat(column) for column in zip(nothing, *self.parts, strict=True))
        order = rows.argsort()
        labels = images.labels.cpu()[rows[order]]
        return {"rows": rows[order], "adversarial": adversarial[order], "eps": eps[order], "labels": labels}

    def for_display(self, target: Target, count: int) -> dict[str, NDArray[np.generic]]:
        """The first few found, compactly: enough to draw them, too coarse to attack with."""
        first = Examples(count)
        for rows, examples, eps in self.parts:
            first(rows, examples, float(eps[0]))
        if not first.parts:
            return {}
        kept = first.tensors(target.images)
        clean, adversarial = target.images.take(kept["rows"]).pixels(), kept["adversarial"].to(target.images.device)
        change = adversarial - clean
        shown = {
            "clean": (255 * clean).round().byte(),
            "change": (127 * change / change.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12)).round().char(),
            "largest_change": change.abs().amax((1, 2, 3)),
            "eps": kept["eps"],
            "labels": kept["labels"],
            "predictions": target.judge().network(adversarial).argmax(1),
        }
        return {name: tensor.cpu().numpy() for name, tensor in shown.items()}
