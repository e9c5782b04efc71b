"""An attack is a list of searches, which the schedule runs in turn on the images that are left."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from adv_anfis.config.attacks import AttackSettings
from adv_anfis.config.base import Count, Positive
from adv_anfis.config.norms import Norm
lazy from adv_anfis.attacks.searches.descent import Descent

# A dataclass evaluates its annotations, which would set off a lazy import.
if TYPE_CHECKING:
    from adv_anfis.accelerate.copies import Copies
    from adv_anfis.accelerate.goals import Goal
    from adv_anfis.accelerate.network import Network
    from adv_anfis.attacks.searches.base import Search

type View = Callable[[Network], Network]


@dataclass(frozen=True)
class Subject:
    """What is about to be attacked."""

    copies: Copies
    norm: Norm
    # The model that a transferred attack is made on
    source: Copies | None = None


@dataclass(frozen=True)
class Stage:
    search: Search
    # Alters the search copy before the search gets it
    view: View = lambda network: network
    # Whether it may search in half precision
    half: bool = True
    # Whether a sample of its survivors is searched again in float32
    audited: bool = False
    # Of the logical batch
    batch_scale: float = 0.5


@dataclass(frozen=True)
class Plan:
    stages: list[Stage]
    # For an attack whose role is "other": what the judge looks for, and on what
    goal: Goal | None = None
    judged_through: View | None = None
    findings: tuple[str, ...] = ()


class Attack(AttackSettings):
    @property
    def stream(self) -> str:
        """Names its random numbers, so that other attacks, their order and their names change nothing."""
        fields = self.identity()
        return str(fields.get("_target_") or fields["kind"])

    def plan(self, subject: Subject) -> Plan:
        raise NotImplementedError

    def as_in_paper(self) -> tuple[Stage, bool]:
        """For protocol=normalized: plain torchattacks, and whether it also changes misclassified images."""
        raise NotImplementedError


class GradientSteps(Attack):
    steps: Count
    alpha_divisor: Positive

    def descent(self, **changes: Any) -> Descent:
        return replace(Descent(self.steps, self.alpha_divisor), **changes)

    def plan_of(self, stage: Stage, goal: Goal | None = None, judged_through: View | None = None) -> Plan:
        return Plan([stage], goal, judged_through, ("short_budget",) * (self.steps < self.alpha_divisor))
