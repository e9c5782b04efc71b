"""The search that closes every evaluation."""

from dataclasses import replace
from typing import Literal

from adv_anfis.attacks.base import Attack, Plan, Stage, Subject
from adv_anfis.config.attacks import Traits
lazy from adv_anfis.accelerate.network import Network
lazy from adv_anfis.accelerate.smoothing import masks_in, smoothed
lazy from adv_anfis.attacks.searches.base import Search
lazy from adv_anfis.attacks.searches.descent import Descent
lazy from adv_anfis.attacks.searches.nearest import BOLD, CAUTIOUS, Nearest
lazy from adv_anfis.attacks.searches.rule_goals import WrongRule
lazy from adv_anfis.attacks.searches.squares import Squares
lazy from adv_anfis.attacks.searches.suites import MOST_TARGETS, Apgd, Restarted

RANDOM_DRAWS = 16
RESTARTS = 8


def _plain(network: Network) -> Network:
    return network.averaged(RANDOM_DRAWS)


class Strong(Attack):
    traits = Traits(closes=True)

    kind: Literal["strong"]

    def plan(self, subject: Subject) -> Plan:
        """Cheapest first."""
        copies, fine = subject.copies, Descent(steps=100, alpha_divisor=20)
        is_random, has_rules = copies.original.is_random, copies.original.has_rules
        targeted: list[Search] = [Apgd(rank) for rank in range(1, 1 + min(MOST_TARGETS, copies.classes - 1))]
        masks = masks_in(copies.exact, copies.images, copies.labels)
        # Behind a hard mask, margins say little about which images are near breaking.
        triaged = "hard" not in masks
        stages = [Stage(Descent(20, 4), lambda n: n.averaged(RANDOM_DRAWS // 4), audited=not is_random)]
        if masks:
            stages += [Stage(each, lambda n: smoothed(_plain(n)), triaged=triaged) for each in [fine, *targeted[:3]]]
        if "hard" in masks:
            searches: list[Search] = [replace(fine, exhaustive=True), *targeted[:3]]
            stages += [Stage(search, lambda n: smoothed(_plain(n), keep_values=False)) for search in searches]
        stages += [Stage(fine if is_random else Apgd(), _plain), Stage(targeted[0], _plain)]
        if has_rules and not is_random:
            stages += [Stage(Nearest(way), half=False, triaged=True, batch_scale=0.25) for way in (CAUTIOUS, BOLD)]
        stages += [Stage(search, _plain, triaged=True) for search in targeted[1:]]
        if has_rules:
            stages.append(Stage(replace(fine, goal=WrongRule()), _plain, triaged=True))
        if is_random:
            # Noise would drown the small differences in margin that the remaining stages go by.
            return Plan(stages)
        # Whether an image at the very edge breaks is a matter of luck with the random start.
        retries = (Restarted(search, RESTARTS) for search in [Apgd(), *targeted[:2]])
        stages += [Stage(search, near_misses=True, batch_scale=0.5 / RESTARTS) for search in retries]
        return Plan([*stages, Stage(Squares(queries=5000), triaged=triaged, batch_scale=1)])
