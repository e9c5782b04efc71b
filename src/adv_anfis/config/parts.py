"""What the settings of every backbone and head provide. The choices are the modules of models/backbones and heads."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, SerializeAsAny
lazy from torch import Tensor, nn

from adv_anfis.config.base import Count, Schema
from adv_anfis.config.kinds import chosen_from

# Channels, height, width
type Shape = tuple[int, int, int]
# Mean and standard deviation, by channel
type Normalization = tuple[Sequence[float], Sequence[float]]
Rules = Annotated[Count, Field(le=200)]
SMALL_SIDE = 64


class Part(Schema):
    # Whether every layer is known to be safe inside a CUDA graph
    replayable: ClassVar[bool] = True

    name: str


class Backbone(Part):
    def build(self, shape: Shape, download: bool) -> nn.Module:
        """From normalised images to features of any shape."""
        raise NotImplementedError

    def implied(self, shape: Shape) -> dict[str, Any]:
        """The values of settings that a run may leave out, where they follow from its images."""
        return {}

    def explicit(self, shape: Shape) -> Self:
        return self.model_copy(update={key: getattr(self, key) or value for key, value in self.implied(shape).items()})

    def implicit(self, shape: Shape) -> Self:
        """As a run's folder is named after it, whether those values were given or not."""
        same = [key for key, value in self.implied(shape).items() if getattr(self, key) == value]
        return self.model_copy(update=dict.fromkeys(same))

    @property
    def is_frozen(self) -> bool:
        return False

    def normalization(self, network: nn.Module) -> Normalization | None:
        """That of its pretraining, if it has one."""
        return None


class Head(Part):
    has_rules: ClassVar[bool] = False

    def build(self, features: int, classes: int) -> nn.Module:
        raise NotImplementedError

    def penalties(self, head: nn.Module, log_firing: Tensor) -> list[Tensor]:
        """Terms that join the training loss."""
        return []


AnyBackbone = Annotated[SerializeAsAny[Backbone], chosen_from("models.backbones", Backbone)]
AnyHead = Annotated[SerializeAsAny[Head], chosen_from("models.heads", Head)]
