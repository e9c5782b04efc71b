"""PGD whose gradient passes through a softer softmax over the rules."""

from typing import Literal

from adv_anfis.attacks.base import GradientSteps, Plan, Stage, Subject
from adv_anfis.config.attacks import Traits
lazy from adv_anfis.accelerate.smoothing import smoothed


class Softened(GradientSteps):
    traits = Traits("extra", needs_rules=True)

    kind: Literal["softened"]

    def plan(self, subject: Subject) -> Plan:
        return self.plan_of(Stage(self.descent(), smoothed))
