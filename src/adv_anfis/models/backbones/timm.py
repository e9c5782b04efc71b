"""Any model of the timm library."""

from importlib.util import find_spec
from typing import Any, Literal

lazy import timm
lazy from torch import nn

from adv_anfis.config.parts import Backbone, Normalization, Shape
from adv_anfis.support.errors import UserError, suggest


class Timm(Backbone):
    replayable = False

    kind: Literal["timm"]
    pretrained: bool
    frozen: bool

    def build(self, shape: Shape, download: bool) -> nn.Module:
        if not find_spec("timm"):
            raise UserError("model=timm needs the timm extra: pip install timm")
        # Such as hf-hub:timm/resnet18.a1_in1k, whose architecture is known only once it is loaded
        has_source = ":" in self.name
        if not has_source and not timm.is_model(self.name):
            raise UserError(f"timm has no model '{self.name}'. {suggest(self.name, timm.list_models())[:200]}")
        try:
            architecture = self.name.rpartition("/")[2]
            config = timm.get_pretrained_cfg(architecture.partition(".")[0] if has_source else self.name)
            size: dict[str, Any] = {"img_size": shape[1:]} if config and config.fixed_input_size else {}
            network: nn.Module = timm.create_model(
                self.name, pretrained=self.pretrained and download, num_classes=0, **size
            )
        except (OSError, RuntimeError, ValueError, AssertionError) as error:
            raise UserError(f"timm could not load model.name={self.name}: {error}") from error
        return network

    @property
    def is_frozen(self) -> bool:
        return self.frozen

    def normalization(self, network: nn.Module) -> Normalization:
        config: Any = network.pretrained_cfg
        return config["mean"], config["std"]
