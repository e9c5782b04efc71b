"""`evaluate`: the command line's attacks, for any PyTorch classifier."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from adv_anfis.accelerate.devices import choose_device, running_on
from adv_anfis.config.attacks import Norm, checked_radii
from adv_anfis.config.named_attacks import attacks_by_name
from adv_anfis.config.settings import Radii, validated
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.examples import Examples
from adv_anfis.evaluation.pixel import run_attack, run_curve, run_escalation
from adv_anfis.evaluation.target import Target
from adv_anfis.models.scopes import evaluating
from adv_anfis.results.outcomes import Outcome
from adv_anfis.results.worst_case import needs_escalation, with_worst, worst_case
from adv_anfis.support.errors import UserError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Result:
    # By attack, `worst` included; `outcomes["pgd"].survived` is (ε, image)
    outcomes: dict[str, Outcome]
    # With `curve=True`: each image's breaking radius, 0 if it is misclassified as it is
    radii: NDArray[np.float32] | None
    # With `keep_examples=True`, by attack: `rows`, `adversarial`, `eps` and `labels` of each broken image
    examples: dict[str, dict[str, Tensor]]

    def summary(self) -> pd.DataFrame:
        """One row for each attack and ε."""
        import pandas as pd

        return pd.DataFrame([row for outcome in self.outcomes.values() for row in outcome.rows()])


@contextmanager
def attackable(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Whatever the caller has switched on or off, the model runs in eval mode, in float32 and with gradients."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        running_on(device),
        evaluating(model),
    ):
        yield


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
    attacks: str | Sequence[str] | Mapping[str, Mapping[str, Any]] = ("pgd", "square"),
    eps: float | str | Sequence[float | str] = ("2/255", "8/255", "16/255"),
    seed: int = 0,
    *,
    norm: Norm = "Linf",
    curve: bool = False,
    escalate: bool = True,
    keep_examples: bool = False,
    device: str | torch.device | None = None,
) -> Result:
    """Attack `model`, which maps pixels in [0, 1] to logits, and leave it and the global random state as they were.

    `images` is (N, channels, height, width), as uint8 or as floats in [0, 1]. `attacks` names files of conf/attack,
    or maps such names to changed settings, as in {"pgd": {"steps": 40}}. `device` is the model's own by default.
    """
    radii = checked_radii(validated(Radii, eps, "eps"), validated(Norm, norm, "norm"))
    chosen = attacks_by_name(attacks)
    where = choose_device(str(device or next(model.parameters(), torch.zeros(())).device))
    with attackable(model, where):
        checked = _checked_images(torch.as_tensor(images), torch.as_tensor(labels), where)
        target = Target(model, checked, seed)
        kept = {name: Examples() if keep_examples else Examples(0) for name in (*chosen, "escalation")}
        outcomes = [run_attack(target, name, attack, radii, norm, kept[name]) for name, attack in chosen.items()]
        if escalate and needs_escalation(outcomes) and (worst := worst_case(outcomes)):
            outcomes.append(run_escalation(target, worst, norm, kept["escalation"]))
        breaking = run_curve(target, norm).radius if curve else None
        if breaking is not None and (worst := worst_case(outcomes)):
            breaking = np.minimum(breaking, worst.smallest_breaking_eps())
    return Result(
        {outcome.attack: outcome for outcome in with_worst(outcomes)},
        breaking,
        {outcome.attack: kept[outcome.attack].tensors(checked) for outcome in outcomes if keep_examples},
    )
