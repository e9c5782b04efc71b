"""One rule for each class."""

from typing import Literal

lazy from torch import nn

from adv_anfis.config.parts import Head
lazy from adv_anfis.models.fuzzy import ClassRulesHead
lazy from adv_anfis.models.premises import Premises


class Dcnfis(Head):
    has_rules = True

    kind: Literal["dcnfis"]

    def build(self, features: int, classes: int) -> nn.Module:
        return ClassRulesHead(Premises(features, classes), classes, order=1)
