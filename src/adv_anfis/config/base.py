"""What all settings share."""

from fractions import Fraction
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Schema(BaseModel):
    """A setting added later needs a default here that keeps the old behaviour: stored runs then keep their identity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def identity(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def _read_fraction(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return float(Fraction(value.replace(" ", "")))
    except ValueError, ZeroDivisionError:
        raise ValueError("should be a number such as 0.03 or 8/255") from None


Count = Annotated[int, Field(ge=1, strict=True)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Radius = Annotated[float, BeforeValidator(_read_fraction), Field(ge=0)]
