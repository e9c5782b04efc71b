"""Examples that stay adversarial under small random shifts, rotations and noise."""

from typing import Literal

from adv_anfis.attacks.base import GradientSteps, Plan, Stage, Subject
from adv_anfis.config.attacks import Traits
from adv_anfis.config.base import Count, Weight
lazy from adv_anfis.accelerate.network import Network
lazy from adv_anfis.attacks.searches.jitter import Jitter


class Transforms(GradientSteps):
    traits = Traits("other")

    kind: Literal["transforms"]
    samples: Count
    shift: Weight
    rotation: Weight
    noise: Weight

    def plan(self, subject: Subject) -> Plan:
        def view(network: Network) -> Network:
            return network.behind(Jitter(self.shift, self.rotation, self.noise), is_random=True).averaged(self.samples)

        return self.plan_of(Stage(self.descent(exhaustive=True), view), judged_through=view)
