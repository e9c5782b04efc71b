"""PGD on another stored run of the same images."""

from typing import Literal

lazy from torch import Tensor

from adv_anfis.attacks.base import GradientSteps, Plan, Stage, Subject
from adv_anfis.config.attacks import Traits
lazy from adv_anfis.accelerate.network import Network
lazy from adv_anfis.attacks.searches.base import Ball, Candidates


class Transfer(GradientSteps):
    traits = Traits("extra", uses_gradients=False, needs_source=True)

    kind: Literal["transfer"]
    sources: str

    def plan(self, subject: Subject) -> Plan:
        source, descent = subject.source, self.descent(last_iterate=True)

        def search(network: Network, images: Tensor, labels: Tensor, ball: Ball, seed: int) -> Candidates:
            assert source is not None
            return source.original.chunks.retrying(lambda: descent(source.fast, images, labels, ball, seed))

        return Plan([Stage(search, half=False)])
