"""torchattacks' PGD."""

from dataclasses import replace
from typing import Literal, Self

from adv_anfis.attacks.base import GradientSteps, Plan, Stage, Subject
from adv_anfis.config.attacks import Protocol, Traits
from adv_anfis.config.base import Count
from adv_anfis.support.errors import UserError
lazy from adv_anfis.accelerate.goals import CrossEntropy

STEPS = {"pixel": 100, "normalized": 40}


class Pgd(GradientSteps):
    traits = Traits(in_paper=True, is_baseline=True)

    kind: Literal["pgd"]
    steps: Count | None  # type: ignore[assignment]
    random_start: bool
    restarts: Count = 1

    def for_protocol(self, protocol: Protocol) -> Self:
        if protocol == "normalized" and self.restarts > 1:
            raise UserError("attack.pgd.restarts needs protocol=pixel: the paper's PGD has one start.")
        return self.model_copy(update={"steps": self.steps or STEPS[protocol]})

    def plan(self, subject: Subject) -> Plan:
        once = self.plan_of(Stage(self.descent(random_start=self.random_start), audited=True))
        return replace(once, stages=once.stages * self.restarts)

    def as_in_paper(self) -> tuple[Stage, bool]:
        return Stage(self.descent(random_start=self.random_start, goal=CrossEntropy(), last_iterate=True)), True
