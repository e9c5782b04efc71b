"""pyautoattack's standard suite."""

from typing import Literal

from adv_anfis.attacks.base import Attack, Plan, Stage, Subject
lazy from adv_anfis.attacks.searches.squares import Squares
lazy from adv_anfis.attacks.searches.suites import autoattack, lacks_square


class AutoAttack(Attack):
    kind: Literal["autoattack"]

    def plan(self, subject: Subject) -> Plan:
        own_square = [Stage(Squares(queries=5000))] * lacks_square(subject.norm, subject.copies.images)
        return Plan([Stage(autoattack, half=False), *own_square])
