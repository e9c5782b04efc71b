"""One step of length ε along the gradient of the cross-entropy."""

from typing import Literal

from adv_anfis.attacks.base import Attack, Plan, Stage, Subject
lazy from adv_anfis.accelerate.goals import CrossEntropy
lazy from adv_anfis.attacks.searches.descent import Descent


class Fgsm(Attack):
    kind: Literal["fgsm"]

    def plan(self, subject: Subject) -> Plan:
        step = Descent(steps=1, alpha_divisor=1, random_start=False, goal=CrossEntropy(), last_iterate=True)
        return Plan([Stage(step, half=False)])
