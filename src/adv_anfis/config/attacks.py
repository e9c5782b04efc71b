"""What every attack declares about itself. The choices are the modules of attacks/."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import SerializeAsAny

from adv_anfis.config.base import Schema
from adv_anfis.config.kinds import chosen_from, kind_of, settings_class
from adv_anfis.config.norms import NORMS
from adv_anfis.support.errors import UserError

Protocol = Literal["pixel", "normalized"]
# Standard attacks come before the closing search, extra ones (adaptive, or not run on every model) can only lower
# `worst` further, and those with another goal than one misclassified image stay out of it.
Role = Literal["standard", "extra", "other"]


@dataclass(frozen=True)
class Traits:
    """All that the pipeline, the checks and the report know of an attack. Nothing goes by its name."""

    role: Role = "standard"
    norms: tuple[str, ...] = tuple(NORMS)
    # It leans on the attacked model's gradient, and fails where that is masked.
    uses_gradients: bool = True
    # It is the search that makes `worst` complete.
    closes: bool = False
    needs_rules: bool = False
    # It is made on another stored run.
    needs_source: bool = False
    # It may run under protocol=normalized.
    in_paper: bool = False
    # Other attacks are measured against it, and the report shows its examples.
    is_baseline: bool = False
    # Raise it when a change to the code alters the outcomes that the same settings give.
    version: int = 1


class AttackSettings(Schema):
    traits: ClassVar[Traits] = Traits()

    def for_protocol(self, protocol: Protocol) -> Self:
        """Fill in what the protocol decides."""
        return self

    def norms(self) -> tuple[str, ...]:
        return self.traits.norms

    def check_norm(self, name: str, norm: str) -> None:
        if norm not in (norms := self.norms()):
            advice = f" Set norm={norms[0]}." if norms[0] in NORMS else ""
            raise UserError(f"{name} is an attack of another norm, {' or '.join(norms)}, than norm={norm}.{advice}")

    def key(self) -> dict[str, Any]:
        """What its stored outcomes are known by."""
        return self.identity()


def declared_traits(fields: dict[str, Any]) -> Traits | None:
    found = settings_class("attacks", AttackSettings, kind_of(fields))
    return found.traits if found else None


AnyAttack = Annotated[SerializeAsAny[AttackSettings], chosen_from("attacks", AttackSettings)]
