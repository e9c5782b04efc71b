"""Settings of data sets and training recipes."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

import yaml
from pydantic import BeforeValidator, Field, model_validator

from adv_anfis.config.base import Count, Positive, Radius, Schema, Weight
from adv_anfis.config.own import Own

SMALLEST_SIDE, LARGEST_SIDE = 16, 512
BuiltInLoss = Literal["clean", "adversarial", "trades"]


def as_list(value: object) -> object:
    return [value] if isinstance(value, int | float | str) else value


def _as_pair(value: object) -> object:
    return [value, value] if isinstance(value, int) else value


def _as_names(value: object) -> object:
    """From the command line a list comes as text, so that `01` and `no` stay names."""
    if isinstance(value, str):
        try:
            value = yaml.load(value if value.startswith("[") else f"[{value}]", yaml.BaseLoader)
        except yaml.YAMLError:
            raise ValueError("should be a list such as [cat,dog]; quote names that hold punctuation") from None
    return [str(name) for name in value] if isinstance(value, list) else value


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
    split_column: str | None = None
    train_split: str | None = None
    val_split: str | None = None
    test_split: str | None = None
    split_folders: bool = True
    classes: Annotated[tuple[str, ...] | None, BeforeValidator(_as_names)] = None
    channels: Literal[1, 3] | None = None
    white: Positive | None = None

    @property
    def named_splits(self) -> dict[str, str]:
        """From the user's name for a split to ours."""
        names = {"train": self.train_split, "val": self.val_split, "test": self.test_split}
        return {name.rstrip("/"): split for split, name in names.items() if name}

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if len(self.named_splits) < sum(map(bool, (self.train_split, self.val_split, self.test_split))):
            raise ValueError("train_split, val_split and test_split should name different images")
        if "." in self.named_splits and len(self.named_splits) > 1:
            raise ValueError("'.' stands for all images, which leaves none for another split")
        if self.classes and len(set(self.classes)) < len(self.classes):
            raise ValueError("classes should name each class once")
        return self


class AdversarySettings(Schema):
    eps: Annotated[Radius, Field(gt=0, le=1)]
    steps: Count
    warmup: Annotated[float, Field(ge=0, le=0.5)]
    beta: Weight | None = None


class OwnLoss(Own):
    """Called as `target(model, images, labels, **arguments)`."""

    name: str = "loss"


def _read_loss(value: object) -> object:
    if not isinstance(value, dict | OwnLoss) and value not in get_args(BuiltInLoss):
        raise ValueError(f"should be {', '.join(get_args(BuiltInLoss))}, or a _target_ of your own")
    return OwnLoss.model_validate(value) if isinstance(value, dict) else value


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
    loss: Annotated[BuiltInLoss | OwnLoss, BeforeValidator(_read_loss)]
    adversary: AdversarySettings | None
    validation_fraction: Annotated[float, Field(gt=0, le=0.5)]
    mixed_precision: bool

    @model_validator(mode="after")
    def _check_adversary(self) -> Self:
        if self.loss in ("adversarial", "trades") and self.adversary is None:
            raise ValueError(f"loss={self.loss} needs an adversary: use train={self.loss}")
        if isinstance(self.loss, OwnLoss) and self.adversary is not None:
            raise ValueError("a loss of your own makes its own examples, and takes no adversary")
        if (self.loss == "trades") != (self.adversary is not None and self.adversary.beta is not None):
            raise ValueError("adversary.beta belongs with loss=trades, and only with it: use train=trades")
        return self
