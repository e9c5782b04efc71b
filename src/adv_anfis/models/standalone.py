"""The fuzzy head, for a network and a training loop of the user's own."""

from importlib.resources import files
from typing import Any

import torch
import yaml
from torch import Tensor

from adv_anfis.config.settings import validated
from adv_anfis.models.fuzzy import FuzzyHead
from adv_anfis.models.heads.anfis import Anfis
from adv_anfis.support.errors import UserError


class ANFIS(FuzzyHead):
    """From (N, features) to (N, classes), in place of a last linear layer. Add `penalty()` to the loss.

    `settings` are those of conf/head/anfis.yaml, such as `membership="bell"`, and have the same defaults.
    """

    def __init__(self, features: int, classes: int, rules: int = 20, **settings: Any) -> None:
        defaults = yaml.safe_load((files("adv_anfis.conf") / "head" / "anfis.yaml").read_bytes())
        chosen: Anfis = validated(Anfis, defaults | settings | {"rules": rules})
        if chosen.init != "random" or chosen.agreement:
            raise UserError("init=kmeans and agreement belong to the training of `python -m adv_anfis run`.")
        super().__init__(chosen.premises(features), classes, chosen.order)
        self.settings = chosen
        self._log_firing: Tensor | None = None

    def forward(self, features: Tensor) -> Tensor:
        # Its expanded distances cancel in half precision.
        with torch.autocast(features.device.type, enabled=False):
            features = features.to(self.premises.centres.dtype)
            self._log_firing = log_firing = self.premises(features)
            return self.combine(log_firing, self.consequents(features))

    def penalty(self) -> Tensor:
        """What keeps the rules in use, for the latest batch."""
        if self._log_firing is None:
            raise UserError("penalty() is about the latest batch: call the network first.")
        return sum(self.settings.penalties(self, self._log_firing), self._log_firing.new_zeros(()))

    def __getstate__(self) -> dict[str, Any]:
        """Without the latest batch, whose graph can be neither copied nor saved."""
        return vars(self) | {"_log_firing": None}
