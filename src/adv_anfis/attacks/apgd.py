"""AutoAttack's APGD on cross-entropy."""

from typing import Literal

from adv_anfis.attacks.base import Attack, Plan, Stage, Subject
from adv_anfis.config.base import Count
lazy from adv_anfis.attacks.searches.suites import AutoSteps


class Apgd(Attack):
    kind: Literal["apgd"]
    steps: Count
    restarts: Count

    def plan(self, subject: Subject) -> Plan:
        return Plan([Stage(AutoSteps(self.steps), audited=True)] * self.restarts)
