"""`evaluate`: the command line's attacks, for any PyTorch classifier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
lazy import pandas as pd

from adv_anfis.accelerate.devices import choose_device
from adv_anfis.config.named_attacks import AttackChoice, attacks_by_name
from adv_anfis.config.norms import NORMS, NormName
from adv_anfis.config.settings import Radii, validated
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.examples import Examples
from adv_anfis.evaluation.pipeline import Pipeline
from adv_anfis.evaluation.request import Request
from adv_anfis.results.evidence import Evidence
from adv_anfis.results.outcomes import Outcome
from adv_anfis.results.records import EvaluationKey
from adv_anfis.support.errors import UserError


@dataclass(frozen=True)
class Result:
    # By attack, `worst` included; `outcomes["pgd"].survived` is (ε, image)
    outcomes: dict[str, Outcome]
    # With `curve=True`: each image's breaking radius, 0 if it is misclassified as it is
    radii: NDArray[np.float64] | None
    # With `keep_examples=True`, by attack: `rows`, `adversarial`, `eps` and `labels` of each broken image
    examples: dict[str, dict[str, Tensor]]

    def summary(self) -> pd.DataFrame:
        """One row for each attack and ε."""
        return pd.DataFrame([row for outcome in self.outcomes.values() for row in outcome.summary()])


@dataclass
class InMemory:
    examples: dict[str, Examples] = field(default_factory=dict)

    def outcome(self, key: EvaluationKey, make: Callable[[], tuple[Outcome, Examples]]) -> Outcome:
        outcome, self.examples[key.name] = make()
        return outcome


def _checked_images(images: Tensor, labels: Tensor, device: torch.device) -> Images:
    if images.ndim != 4 or not len(images):
        raise UserError(f"images should have the shape (N, channels, height, width), not {tuple(images.shape)}.")
    if labels.shape not in ((len(images),), (len(images), 1)) or (labels != labels.long()).any():
        raise UserError(f"labels should be {len(images)} class numbers, one per image; found {tuple(labels.shape)}.")
    low, high = (float(extreme) for extreme in images.aminmax())
    if images.dtype != torch.uint8 and not (images.is_floating_point() and low >= 0 and high <= 1):
        advice = "Divide them by 255" if low >= 0 and high > 16 else "Make normalisation the model's first layer"
        raise UserError(f"images run from {low:.3g} to {high:.3g}, but attacks need pixels in [0, 1]. {advice}.")
    return Images.of(images.detach(), labels.flatten().long().clone(), device)


def evaluate(
    model: nn.Module,
    images: Tensor | ArrayLike,
    labels: Tensor | ArrayLike,
    attacks: AttackChoice = ("pgd", "square"),
    eps: float | str | Sequence[float | str] = ("2/255", "8/255", "16/255"),
    seed: int = 0,
    *,
    norm: str = "Linf",
    curve: bool = False,
    escalate: bool = True,
    keep_examples: bool = False,
    device: str | torch.device | None = None,
) -> Result:
    """Attack `model`, which maps pixels in [0, 1] to logits, and leave it and the global random state as they were.

    `images` is (N, channels, height, width), as uint8 or as floats in [0, 1]. `attacks` names files of conf/attack,
    or maps such names to changed settings, as in {"pgd": {"steps": 40}}. `device` is the model's own by default.
    """
    radii = NORMS[validated(NormName, norm, "norm")].checked_radii(validated(Radii, eps, "eps"))
    chosen = attacks_by_name(attacks, norm)
    if any(attack.traits.needs_source for attack in chosen.values()):
        raise UserError("attack=transfer takes its sources from a results folder; use the command line.")
    where = choose_device(str(device or next(model.parameters(), torch.zeros(())).device))
    with torch.inference_mode(False):
        checked = _checked_images(torch.as_tensor(images), torch.as_tensor(labels), where)
    request = Request("pixel", norm, radii, chosen, len(checked), len(checked) * curve, escalate)
    evidence = Evidence.of(Pipeline(model, checked, seed, request, keep_examples=keep_examples).run(kept := InMemory()))
    return Result(
        {outcome.attack: outcome for outcome in evidence.with_worst},
        evidence.radii if curve else None,
        {each.attack: kept.examples[each.attack].tensors(checked) for each in evidence.attacks if keep_examples},
    )
