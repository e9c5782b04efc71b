"""`evaluate`: the command line's attacks, for any PyTorch classifier."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torch.utils.data import Dataset
lazy import pandas as pd

from adv_anfis.accelerate.devices import choose_device
from adv_anfis.config.named_attacks import AttackChoice, attacks_by_name
from adv_anfis.config.norms import NORMS, NormName
from adv_anfis.config.settings import Radii, validated
from adv_anfis.data.given import as_tensors
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.adapter import Model, as_module
from adv_anfis.evaluation.examples import Examples
from adv_anfis.evaluation.input_scale import Constants, with_normalization
from adv_anfis.evaluation.pipeline import Pipeline
from adv_anfis.evaluation.request import Request
from adv_anfis.evaluation.rule_use import assess
from adv_anfis.evaluation.target import attackable
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.scopes import seeded
from adv_anfis.results.evidence import Evidence
from adv_anfis.results.outcomes import Outcome
from adv_anfis.results.records import EvaluationKey, RuleUse
from adv_anfis.results.text import radius_line, rule_lines, table_lines
from adv_anfis.support.errors import UserError


@dataclass(frozen=True, repr=False)
class Result:
    # By attack, `worst` included; `outcomes["pgd"].survived` is (ε, image)
    outcomes: dict[str, Outcome]
    # With `curve=True`: each image's breaking radius, 0 if it is misclassified as it is
    radii: NDArray[np.float64] | None
    # With `keep_examples=True`, by attack: `rows`, `adversarial`, `eps` and `labels` of each broken image
    examples: dict[str, dict[str, Tensor]]
    # For a model that ends in a fuzzy head: how it uses its rules on the clean images
    rules: RuleUse | None
    trusts_radii: bool

    def __repr__(self) -> str:
        lines = table_lines(list(self.outcomes.values()), checked=True) + (rule_lines(self.rules) if self.rules else [])
        return "\n".join(lines if self.radii is None else [*lines, radius_line(self.radii, self.trusts_radii)])

    def summary(self) -> pd.DataFrame:
        """One row for each attack and ε."""
        return pd.DataFrame([row for outcome in self.outcomes.values() for row in outcome.summary()])


@dataclass
class InMemory:
    examples: dict[str, Examples] = field(default_factory=dict)

    def outcome(self, key: EvaluationKey, make: Callable[[], tuple[Outcome, Examples]]) -> Outcome:
        outcome, self.examples[key.name] = make()
        return outcome


def evaluate(
    model: Model,
    images: Tensor | ArrayLike | Dataset[Any] | Iterable[Any],
    labels: Tensor | ArrayLike | None = None,
    attacks: AttackChoice = ("pgd", "square"),
    eps: float | str | Sequence[float | str] = ("2/255", "8/255", "16/255"),
    seed: int = 0,
    *,
    mean: Constants = None,
    std: Constants = None,
    norm: str = "Linf",
    curve: bool = False,
    escalate: bool = True,
    keep_examples: bool = False,
    device: str | torch.device | None = None,
) -> Result:
    """Attack `model`, which maps pixels in [0, 1] to logits, and leave it and the global random state as they were.

    `model` is a module, a function or an exported program; `mean` and `std` are the normalisation that it expects, if
    any. `images` is (N, channels, height, width), as uint8 or as floats in [0, 1], or a DataLoader or Dataset that
    holds the labels too. `attacks` names files of conf/attack, or maps such names to changed settings, as in
    {"pgd": {"steps": 40}}. `device` is the model's own by default.
    """
    radii = NORMS[validated(NormName, norm, "norm")].checked_radii(validated(Radii, eps, "eps"))
    chosen = attacks_by_name(attacks, norm)
    if any(attack.traits.needs_source for attack in chosen.values()):
        raise UserError("attack=transfer takes its sources from a results folder; use the command line.")
    with torch.inference_mode(False), seeded(seed, "data"):
        pixels, numbers = as_tensors(images, labels)
        module = as_module(model, Images.of(pixels[:1], numbers[:1], pixels.device).pixels())
        where = choose_device(str(device or next(module.parameters(), pixels).device))
        checked = Images.of(pixels, numbers, where)
        module = with_normalization(module, checked, mean, std)
    request = Request("pixel", norm, radii, chosen, len(checked), len(checked) * curve, escalate)
    pipeline = Pipeline(module, checked, seed, request, keep_examples=keep_examples)
    evidence = Evidence.of(pipeline.run(kept := InMemory()))
    with attackable(module, where), seeded(seed, "rules"):
        network = pipeline.target.copies.original
        rules = (
            assess(Classifier(nn.Identity(), network.body, network.head), checked).rules if network.has_rules else None
        )
    return Result(
        {outcome.attack: outcome for outcome in evidence.with_worst},
        evidence.radii if curve else None,
        {each.attack: kept.examples[each.attack].tensors(checked) for each in evidence.attacks if keep_examples},
        rules,
        curve and evidence.trusts_radii,
    )
