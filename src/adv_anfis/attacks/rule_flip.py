"""An attack on the explanation: it keeps the label and changes the winning rule."""

from typing import Literal

from adv_anfis.attacks.base import GradientSteps, Plan, Stage, Subject
from adv_anfis.config.attacks import Traits
lazy from adv_anfis.attacks.searches.rule_goals import OtherRule


class RuleFlip(GradientSteps):
    traits = Traits("other", needs_rules=True)

    kind: Literal["rule_flip"]

    def plan(self, subject: Subject) -> Plan:
        goal = OtherRule()
        return self.plan_of(Stage(self.descent(goal=goal), half=False), goal)
