"""PGD toward a rule whose consequent favours a wrong class."""

from typing import Literal

from adv_anfis.attacks.base import GradientSteps, Plan, Stage, Subject
from adv_anfis.config.attacks import Traits
lazy from adv_anfis.attacks.searches.rule_goals import WrongRule


class Steering(GradientSteps):
    traits = Traits("extra", needs_rules=True)

    kind: Literal["steering"]

    def plan(self, subject: Subject) -> Plan:
        return self.plan_of(Stage(self.descent(goal=WrongRule())))
