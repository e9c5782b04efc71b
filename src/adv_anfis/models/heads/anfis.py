"""A Takagi-Sugeno-Kang system of any number of rules."""

from typing import Literal

from pydantic import Field
lazy from torch import Tensor, nn

from adv_anfis.config.base import Positive, Weight
from adv_anfis.config.parts import Head, Rules
lazy from adv_anfis.models.fuzzy import FuzzyHead
lazy from adv_anfis.models.premises import Premises
lazy from adv_anfis.models.regularizers import crowding, imbalance, narrowness, vagueness


class Anfis(Head):
    has_rules = True

    kind: Literal["anfis"]
    rules: Rules
    membership: Literal["gaussian", "bell", "laplacian"]
    t_norm: Literal["product", "mean", "minimum"]
    order: Literal[0, 1]
    init: Literal["random", "kmeans"]
    normalize_premises: bool
    centre_spread: Weight
    width: Positive | None
    balance: Weight
    separation: Weight
    width_floor: Weight
    agreement: Weight
    # Filled in from dataset.train_eps where the recipe has no adversary, so that it is part of the run's identity
    agreement_eps: Weight | None = Field(None, exclude_if=lambda eps: eps is None)
    variance_floor: Weight = 0.0
    sharpness: Weight = 0.0

    def build(self, features: int, classes: int) -> nn.Module:
        return FuzzyHead(self.premises(features), classes, self.order)

    def premises(self, features: int) -> Premises:
        return Premises(
            features,
            self.rules,
            membership=self.membership,
            t_norm=self.t_norm,
            normalize=self.normalize_premises,
            variance_floor=self.variance_floor,
            centre_spread=self.centre_spread,
            width=self.width,
        )

    def penalties(self, head: nn.Module, log_firing: Tensor) -> list[Tensor]:
        assert isinstance(head, FuzzyHead)
        terms = (
            (self.balance, imbalance, log_firing),
            (self.sharpness, vagueness, log_firing),
            (self.separation, crowding, head.premises.centres),
            (self.width_floor, narrowness, head.premises.log_widths - head.premises.starting_log_width),
        )
        return [weight * term(of) for weight, term, of in terms if weight]
