"""Any attack that the user names, such as one of torchattacks'."""

import inspect
import re
from typing import Any

lazy from torch import Tensor

from adv_anfis.attacks.base import Attack, Plan, Stage, Subject
from adv_anfis.config.attacks import Traits
from adv_anfis.config.own import Own
lazy from adv_anfis.accelerate.network import Network
lazy from adv_anfis.attacks.searches.base import Ball, Candidates


class OwnAttack(Attack, Own):
    traits = Traits(version=2)

    def key(self) -> dict[str, Any]:
        return self.identity() | {"source": self.source_digest()}

    def norms(self) -> tuple[str, ...]:
        """As it is set to, or else as its documentation says in torchattacks' form."""
        if "norm" in self.arguments:
            return (str(self.arguments["norm"]),)
        stated = re.search(r"Distance Measure ?: (.*)", inspect.getdoc(self.locate()) or "")
        return tuple(re.findall(r"L(?:inf|\d)", stated[1] if stated else "")) or self.traits.norms

    def plan(self, subject: Subject) -> Plan:
        def search(network: Network, images: Tensor, labels: Tensor, ball: Ball, seed: int) -> Candidates:
            offered = {"eps": ball.eps, "norm": ball.norm.name, "seed": seed, "n_classes": subject.copies.classes}
            arguments = {name: value for name, value in offered.items() if self.accepts(name)}
            found = self.locate()(network, **arguments | self.arguments)(images.clone(), labels.clone()).detach()
            length = ball.norm.length(found - images)
            return Candidates(found, symptoms={"unchanged": length == 0, "outside_ball": length > 1.01 * ball.eps})

        return Plan([Stage(search, half=False, batch_scale=0.25)])
