"""What an evaluation is asked to do, as the keys of its outcomes. It needs no torch."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from adv_anfis.attacks.base import Attack
from adv_anfis.attacks.strong import Strong
from adv_anfis.config.attacks import AttackSettings, Protocol
from adv_anfis.results.records import CURVE, CURVE_VERSION, ESCALATION, EvaluationKey

CLOSING = Strong(kind="strong")


@dataclass(frozen=True)
class Request:
    protocol: Protocol
    norm: str
    eps: tuple[float, ...]
    attacks: dict[str, AttackSettings]
    images: int
    curve_images: int = 0
    escalate: bool = True
    # How many of the baseline attack's examples are kept for display
    examples: int = 0
    # For each attack that needs a source: the runs that it is made on, with the digests of their weights
    sources: dict[str, dict[str, str]] = field(default_factory=dict)

    def attack(self, key: EvaluationKey) -> Attack:
        attack = CLOSING if key.name == ESCALATION else self.attacks[key.name]
        assert isinstance(attack, Attack)
        return attack

    def _key(self, name: str, attack: dict[str, Any], version: int, **changes: Any) -> EvaluationKey:
        shared: dict[str, Any] = {"protocol": self.protocol, "norm": self.norm, "eps": self.eps, "images": self.images}
        return EvaluationKey(name=name, attack=attack, version=version, **shared | changes)

    def _keys_of(self, name: str, attack: AttackSettings) -> list[EvaluationKey]:
        traits = attack.traits
        if not traits.needs_source:
            shown = traits.is_baseline and self.protocol == "pixel"
            return [self._key(name, attack.key(), traits.version, examples=self.examples * shown)]
        return [
            self._key(name, attack.key() | {"sources": None, "weights": weights}, traits.version, source=source)
            for source, weights in self.sources.get(name, {}).items()
        ]

    @cached_property
    def keys(self) -> list[EvaluationKey]:
        """In the order in which they are made."""
        keys = [key for name, attack in self.attacks.items() for key in self._keys_of(name, attack)]
        if self.protocol != "pixel":
            return keys
        counted = [attack.traits for attack in self.attacks.values() if attack.traits.role != "other"]
        if self.escalate and counted and not any(traits.closes for traits in counted):
            # Extra attacks do not shorten its work, so that it is the same for a head that has none.
            after = sorted(key.digest for key in keys if key.traits.role == "standard")
            keys.append(self._key(ESCALATION, {"after": after}, CLOSING.traits.version))
        if self.curve_images:
            keys.append(self._key(CURVE, {}, CURVE_VERSION, eps=(), images=self.curve_images))
        return keys
