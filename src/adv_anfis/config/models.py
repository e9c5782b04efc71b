"""Settings of backbones and heads."""

from typing import Annotated, Literal

from pydantic import Field, Tag

from adv_anfis.config.base import BY_KIND, Count, Positive, Schema, Weight
from adv_anfis.config.own import Own

Rules = Annotated[Count, Field(le=200)]


class ConvNetSettings(Schema):
    kind: Literal["convnet"]
    name: str
    dropout: Annotated[float, Field(ge=0, lt=1)]


class DeepNetSettings(Schema):
    kind: Literal["vgg", "resnet18"]
    name: str


class TimmSettings(Schema):
    kind: Literal["timm"]
    name: str
    pretrained: bool
    frozen: bool


class SimpleHeadSettings(Schema):
    kind: Literal["fc", "dcnfis", "none"]
    name: str


class MlpSettings(Schema):
    kind: Literal["mlp"]
    name: str
    rules: Rules


class AnfisSettings(Schema):
    kind: Literal["anfis"]
    name: str
    rules: Rules
    membership: Literal["gaussian", "bell", "laplacian"]
    t_norm: Literal["product", "mean", "minimum"]
    order: Literal[0, 1]
    init: Literal["random", "kmeans"]
    normalize_premises: bool
    centre_spread: Weight
    width: Positive | None
    balance: Weight
    separation: Weight
    width_floor: Weight
    agreement: Weight


BackboneSettings = Annotated[
    Annotated[ConvNetSettings, Tag("<convnet>")]
    | Annotated[DeepNetSettings, Tag("<vgg>")]
    | Annotated[DeepNetSettings, Tag("<resnet18>")]
    | Annotated[TimmSettings, Tag("<timm>")]
    | Annotated[Own, Tag("<own>")],
    BY_KIND,
]
HeadSettings = Annotated[
    Annotated[SimpleHeadSettings, Tag("<fc>")]
    | Annotated[SimpleHeadSettings, Tag("<dcnfis>")]
    | Annotated[SimpleHeadSettings, Tag("<none>")]
    | Annotated[MlpSettings, Tag("<mlp>")]
    | Annotated[AnfisSettings, Tag("<anfis>")]
    | Annotated[Own, Tag("<own>")],
    BY_KIND,
]
