"""One evaluation, for `run` and `evaluate` alike: the attacks, the closing search on what they leave, the radii."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import nn

from adv_anfis.attacks.base import Subject
from adv_anfis.config.norms import NORMS
from adv_anfis.data.images import Rows
from adv_anfis.data.tensors import Images
from adv_anfis.evaluation.examples import Examples
from adv_anfis.evaluation.normalized import run_normalized, without_normalization
from adv_anfis.evaluation.radii import breaking_radii
from adv_anfis.evaluation.request import Request
from adv_anfis.evaluation.schedule import run_attack
from adv_anfis.evaluation.target import Target, attackable
from adv_anfis.results.outcomes import Outcome
from adv_anfis.results.records import CURVE, ESCALATION, EvaluationKey
from adv_anfis.support.errors import UserError


class Store(Protocol):
    def outcome(self, key: EvaluationKey, make: Callable[[], tuple[Outcome, Examples]]) -> Outcome:
        """The one stored under this key; or else the one that `make` gives, once it is stored."""


@dataclass
class Pipeline:
    model: nn.Module
    images: Images
    seed: int
    request: Request
    # The numbers of this many images in their data set, sorted; a smaller draw is part of a larger one
    draw: Callable[[int], Rows] = np.arange
    keep_examples: bool = False
    load_source: Callable[[str], nn.Module] | None = None

    @cached_property
    def target(self) -> Target:
        if self.request.protocol == "normalized":
            return Target(*without_normalization(self.model, self.images), self.seed)
        return Target(self.model, self.images, self.seed)

    def run(self, store: Store) -> list[Outcome]:
        outcomes: list[Outcome] = []
        with attackable(self.model, self.images.device):
            for key in self.request.keys:
                outcomes.append(store.outcome(key, lambda: self._make(key, outcomes)))  # noqa: B023
        return outcomes

    def _make(self, key: EvaluationKey, earlier: Sequence[Outcome]) -> tuple[Outcome, Examples]:
        target, norm, rows = self.target, NORMS[key.norm], self.draw(key.images)
        examples = Examples() if self.keep_examples else Examples(key.examples)
        chosen = np.searchsorted(self.draw(len(self.images)), rows)
        labels, clean = (each.cpu().numpy()[chosen] for each in (target.images.labels, target.clean[0]))
        untouched = np.tile(clean, (len(key.eps), 1))
        outcome = Outcome(key.name, key.traits, key.eps, rows, labels, clean, untouched, ((),) * len(key.eps))
        if key.name == CURVE:
            return replace(outcome, radius=breaking_radii(target, torch.from_numpy(chosen), norm)), examples
        attack = self.request.attack(key)
        if key.protocol == "normalized":
            return run_normalized(target, attack, outcome, norm), examples
        if attack.traits.needs_rules and not target.copies.original.has_rules:
            raise UserError("This attack aims at fuzzy rules, and the model has none.")
        if key.name == ESCALATION:
            left = [each.survived for each in earlier if each.traits.role == "standard"]
            outcome = replace(outcome, survived=np.all([untouched, *left], axis=0))
        source = None
        if key.source and self.load_source:
            source = Target(self.load_source(key.source), self.images, self.seed).copies
        outcome = run_attack(target, attack, Subject(target.copies, norm, source), outcome, examples)
        return replace(outcome, examples=examples.for_display(target, key.examples)), examples
