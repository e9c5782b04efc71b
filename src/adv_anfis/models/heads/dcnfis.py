"""One rule for each class."""

from typing import Literal

lazy from torch import nn

from adv_anfis.config.base import Weight
from adv_anfis.config.parts import Head
lazy from adv_anfis.models.fuzzy import ClassRulesHead
lazy from adv_anfis.models.premises import Premises


class Dcnfis(Head):
    has_rules = True

    kind: Literal["dcnfis"]
    variance_floor: Weight = 0.0

    def build(self, features: int, classes: int) -> nn.Module:
        return ClassRulesHead(Premises(features, classes, variance_floor=self.variance_floor), classes, order=1)
