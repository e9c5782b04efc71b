"""Settings of attacks, and of what they may do to an image."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field, Tag

from adv_anfis.config.base import BY_KIND, Count, Positive, Schema, Weight
from adv_anfis.config.own import Own
from adv_anfis.support.errors import UserError

Protocol = Literal["pixel", "normalized"]
Norm = Literal["Linf", "L2"]
# Standard attacks define `worst`, extra ones (adaptive, or not run on every model) can only lower it,
# and those with another goal than one misclassified image stay out of it.
Role = Literal["standard", "extra", "other"]

PGD_STEPS = {"pixel": 100, "normalized": 40}


class BuiltInAttack(Schema):
    role: ClassVar[Role] = "standard"
    needs_rules: ClassVar[bool] = False


class GradientSteps(BuiltInAttack):
    steps: Count
    alpha_divisor: Positive


class PgdSettings(BuiltInAttack):
    kind: Literal["pgd"]
    steps: Count | None
    alpha_divisor: Positive
    random_start: bool


class SquareSettings(BuiltInAttack):
    kind: Literal["square"]
    queries: Count
    restarts: Count
    p_init: Annotated[float, Field(gt=0, le=1)]
    loss: Literal["margin", "ce"]
    rescale_schedule: bool


class SuiteSettings(BuiltInAttack):
    kind: Literal["autoattack", "strong"]


class RuleAttackSettings(GradientSteps):
    role = "extra"
    needs_rules = True
    kind: Literal["softened", "steering"]


class RuleFlipSettings(GradientSteps):
    role = "other"
    needs_rules = True
    kind: Literal["rule_flip"]


class EotSettings(GradientSteps):
    kind: Literal["eot"]
    samples: Count


class TransformsSettings(GradientSteps):
    role = "other"
    kind: Literal["transforms"]
    samples: Count
    shift: Weight
    rotation: Weight
    noise: Weight


class TransferSettings(GradientSteps):
    role = "extra"
    kind: Literal["transfer"]
    sources: str


class OwnAttack(Own):
    role: ClassVar[Role] = "standard"
    needs_rules: ClassVar[bool] = False


AttackSettings = Annotated[
    Annotated[PgdSettings, Tag("<pgd>")]
    | Annotated[SquareSettings, Tag("<square>")]
    | Annotated[SuiteSettings, Tag("<autoattack>")]
    | Annotated[SuiteSettings, Tag("<strong>")]
    | Annotated[RuleAttackSettings, Tag("<softened>")]
    | Annotated[RuleAttackSettings, Tag("<steering>")]
    | Annotated[RuleFlipSettings, Tag("<rule_flip>")]
    | Annotated[EotSettings, Tag("<eot>")]
    | Annotated[TransformsSettings, Tag("<transforms>")]
    | Annotated[TransferSettings, Tag("<transfer>")]
    | Annotated[OwnAttack, Tag("<own>")],
    BY_KIND,
]


def for_protocol(attack: AttackSettings, protocol: Protocol) -> AttackSettings:
    """Fill in what the protocol decides."""
    if isinstance(attack, PgdSettings) and attack.steps is None:
        return attack.model_copy(update={"steps": PGD_STEPS[protocol]})
    return attack


def checked_radii(radii: Sequence[float], norm: Norm) -> tuple[float, ...]:
    """Sorted and without repeats."""
    if not radii:
        raise UserError("eps is empty. Give at least one radius, such as eps=[8/255].")
    if norm == "Linf" and (largest := max(radii)) >= 1:
        raise UserError(f"eps={largest:g} covers the whole pixel range, 0 to 1. Did you mean {largest:g}/255?")
    return tuple(sorted(set(radii)))
