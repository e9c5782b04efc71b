"""The race that closes every evaluation, with a way around each mask that the model has."""

from typing import Literal

lazy from torch import Tensor

from adv_anfis.attacks.base import Attack, Plan, Stage, Subject
from adv_anfis.config.attacks import Traits
lazy from adv_anfis.accelerate.goals import MISCLASSIFY, TOWARD
lazy from adv_anfis.accelerate.network import Network
lazy from adv_anfis.accelerate.smoothing import masks_in, smoothed
lazy from adv_anfis.attacks.searches.base import Ball, Candidates
lazy from adv_anfis.attacks.searches.lanes import Way
lazy from adv_anfis.attacks.searches.race import Race
lazy from adv_anfis.attacks.searches.rule_goals import WrongRule

RANDOM_DRAWS = 8


class Strong(Attack):
    traits = Traits(closes=True, version=2)

    kind: Literal["strong"]

    def plan(self, subject: Subject) -> Plan:
        exact, probes = subject.copies.exact, (subject.copies.images, subject.copies.labels)
        masks = masks_in(exact, *probes)
        unmasked = smoothed(exact) if masks else exact
        is_blind = not exact.chunks.retrying(lambda: unmasked.gradient(MISCLASSIFY, *probes))[2].nan_to_num().any()

        def race(copy: Network, images: Tensor, labels: Tensor, ball: Ball, seed: int) -> Candidates:
            network = copy.averaged(RANDOM_DRAWS)
            ways = [Way(network, TOWARD)]
            if masks:
                ways.append(Way(smoothed(network), TOWARD, lasts="hard" in masks))
            if "hard" in masks:
                ways.append(Way(smoothed(network, keep_values=False), TOWARD, is_faithful=False))
            if network.has_rules:
                ways.append(Way(network, WrongRule(), lasts=False))
            return Candidates(Race(ways, copy.exact.averaged(RANDOM_DRAWS), images, labels, ball).run())

        return Plan([Stage(race, batch_scale=1)], findings=("no_gradient",) * is_blind)
