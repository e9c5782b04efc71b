"""The attacks of conf/attack, for callers in Python."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any

import yaml

from adv_anfis.config.attacks import AttackSettings
from adv_anfis.config.own import Own
from adv_anfis.config.settings import Attacks, validated
from adv_anfis.support.errors import UserError, suggest

type AttackChoice = str | Sequence[str] | Mapping[str, Mapping[str, Any]]


def _read(name: str) -> dict[str, dict[str, Any]]:
    known = {path.name.removesuffix(".yaml"): path for path in (files("adv_anfis.conf") / "attack").iterdir()}
    if name not in known:
        raise UserError(f"There is no attack '{name}'. {suggest(name, known)}")
    entries: dict[str, Any] = yaml.safe_load(known[name].read_text(encoding="utf-8"))
    return {key: entry for other in entries.pop("defaults", []) for key, entry in _read(other).items()} | entries


def attacks_by_name(attacks: AttackChoice, norm: str = "Linf") -> dict[str, AttackSettings]:
    names: list[Any] = list(attacks) if isinstance(attacks, Iterable) and not isinstance(attacks, str) else [attacks]
    for given in [*names, *(attacks.values() if isinstance(attacks, Mapping) else ())]:
        if callable(given):
            kind = given if isinstance(given, type) else type(given)
            package = "torchattacks" if kind.__module__.startswith("torchattacks") else kind.__module__
            form = {kind.__name__.lower(): {"_target_": f"{package}.{kind.__name__}"}}
            raise UserError(f"An attack is built anew for each ε. Name it, with any arguments beside: attacks={form}.")
    entries: dict[str, Any] = {}
    for name in names:
        changes = dict(attacks[name]) if isinstance(attacks, Mapping) else {}
        if "_target_" in changes:
            entries[name] = changes
        else:
            entries |= {key: entry | changes for key, entry in _read(name).items()}
    chosen: dict[str, AttackSettings] = validated(Attacks, entries, "attacks")
    for name, attack in chosen.items():
        if isinstance(attack, Own):
            attack.check_arguments()
        attack.check_norm(name, norm)
    return {name: attack.for_protocol("pixel") for name, attack in chosen.items()}
