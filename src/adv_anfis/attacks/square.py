"""torchattacks' Square."""

from typing import Annotated, Literal

from pydantic import Field

from adv_anfis.attacks.base import Attack, Plan, Stage, Subject
from adv_anfis.config.attacks import Traits
from adv_anfis.config.base import Count
lazy from adv_anfis.attacks.searches.squares import Squares


class Square(Attack):
    traits = Traits(uses_gradients=False, in_paper=True)

    kind: Literal["square"]
    queries: Count
    restarts: Count
    p_init: Annotated[float, Field(gt=0, le=1)]
    loss: Literal["margin", "ce"]
    rescale_schedule: bool

    def plan(self, subject: Subject) -> Plan:
        return Plan([self.as_in_paper()[0]])

    def as_in_paper(self) -> tuple[Stage, bool]:
        return Stage(Squares(**self.model_dump(exclude={"kind"})), batch_scale=1), False
