"""Settings of data sets and training recipes."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from adv_anfis.config.base import Count, Positive, Radius, Schema, Weight

SMALLEST_SIDE, LARGEST_SIDE = 16, 512


def as_list(value: object) -> object:
    return [value] if isinstance(value, int | float | str) else value


def _as_pair(value: object) -> object:
    return [value, value] if isinstance(value, int) else value


Side = Annotated[int, Field(ge=SMALLEST_SIDE, le=LARGEST_SIDE)]


class DatasetSettings(Schema):
    name: str
    mean: Annotated[tuple[float, ...] | None, BeforeValidator(as_list)]
    std: Annotated[tuple[Positive, ...] | None, BeforeValidator(as_list)]
    limit: Annotated[int, Field(ge=16)] | None
    # Defaults that other settings refer to; they count only where they are used.
    allows_flip: bool
    crop: float
    examples: int
    eps: dict[str, list[Radius]]
    train_eps: Radius
    # The user's own images
    path: Path | None = None
    size: Annotated[tuple[Side, Side] | None, BeforeValidator(_as_pair)] = None
    file_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None


class AdversarySettings(Schema):
    eps: Annotated[Radius, Field(gt=0, le=1)]
    steps: Count
    warmup: Annotated[float, Field(ge=0, le=0.5)]
    beta: Weight | None = None


class TrainSettings(Schema):
    name: str
    epochs: Count
    batch_size: Annotated[Count, Field(ge=2)]
    optimizer: Literal["adamw", "sgd"]
    learning_rate: Positive
    weight_decay: Weight
    schedule: Literal["cosine", "one_cycle"]
    crop: Annotated[float, Field(ge=0, le=0.5)]
    flip: bool
    loss: Literal["clean", "adversarial", "trades"]
    adversary: AdversarySettings | None
    validation_fraction: Annotated[float, Field(gt=0, le=0.5)]
    mixed_precision: bool

    @model_validator(mode="after")
    def _check_adversary(self) -> Self:
        if self.loss != "clean" and self.adversary is None:
            raise ValueError(f"loss={self.loss} needs an adversary: use train={self.loss}")
        if (self.loss == "trades") != (self.adversary is not None and self.adversary.beta is not None):
            raise ValueError("adversary.beta belongs with loss=trades, and only with it: use train=trades")
        return self
