"""For randomised models: PGD on the mean gradient of several draws."""

from typing import Literal

from adv_anfis.attacks.base import GradientSteps, Plan, Stage, Subject
from adv_anfis.config.base import Count


class Eot(GradientSteps):
    kind: Literal["eot"]
    samples: Count

    def plan(self, subject: Subject) -> Plan:
        return self.plan_of(Stage(self.descent(), lambda network: network.averaged(self.samples)))
