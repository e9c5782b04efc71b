"""What runs and outcomes are known by. Pooling and pairing go by these keys, never by labels."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from adv_anfis.config.attacks import Traits, declared_traits
from adv_anfis.results.records import CURVE, CURVE_VERSION, ESCALATION, EvaluationKey, RunKey
from adv_anfis.support.variants import Flat, flatten

AXES = ("dataset", "model", "head", "train")


def is_under(key: str, *parents: str) -> bool:
    return f"{key}.".startswith(tuple(f"{parent}." for parent in parents))


@dataclass(frozen=True, order=True)
class Setup:
    """Settings by their names on the command line. Those of a run are all that it is, but for its seed."""

    items: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, run: RunKey) -> Setup:
        key = json.loads(run.model_dump_json(by_alias=True))
        key["train"] = (key["train"] or {"name": "imported"}) | {"version": run.version}
        places = {"model": "model.source", "head": "head.source", "loss": "train.loss.source"}
        sources = {places.get(part, f"train.{part}"): code for part, code in run.sources.items()}
        flat = flatten({axis: key[axis] for axis in AXES}, "") | sources
        # The user's own loss goes by its target unless it was given a name.
        return cls() | dict(flat.items() - {("train.loss.name", "loss")})

    @cached_property
    def flat(self) -> Flat:
        return dict(self.items)

    def __or__(self, changes: Flat) -> Setup:
        return Setup(tuple(sorted((self.flat | changes).items())))

    def __getitem__(self, key: str) -> str:
        """A group of settings goes by its name. Empty for a setting that does not apply."""
        return next((self.flat[each] for each in (key, f"{key}.name", f"{key}._target_") if each in self.flat), "")

    def part(self, *keys: str) -> Setup:
        return Setup(tuple(item for item in self.items if is_under(item[0], *keys)))

    def without(self, *keys: str) -> Setup:
        return Setup(tuple(item for item in self.items if not is_under(item[0], *keys)))


@dataclass(frozen=True, order=True)
class Attack:
    """An attack or the radius search with its settings, whatever its images and ε."""

    name: str
    settings: Setup = field(default_factory=Setup)
    # The run that a transfer was made on
    source: str = ""
    traits: Traits = field(default_factory=Traits, compare=False)

    @property
    def is_counted(self) -> bool:
        """In the worst case."""
        return self.traits.role != "other"

    @property
    def is_outdated(self) -> bool:
        """Made by a release that searched otherwise, so that no command gives another run the same."""
        declared = declared_traits({"kind": "strong"} if self.name == ESCALATION else self.settings.flat)
        return self.traits.version != (declared.version if declared else CURVE_VERSION)


WORST = Attack("worst")
# An attack at one ε
type Cell = tuple[Attack, float]


@dataclass(frozen=True, order=True)
class Search:
    """One stored outcome's work. Two runs with equal searches were attacked equally hard, on the same images."""

    protocol: str
    norm: str
    images: int
    eps: tuple[float, ...]
    attack: Attack
    digest: str
    # For the closing search, the digests of the attacks whose survivors it took
    after: tuple[str, ...]

    @classmethod
    def of(cls, key: EvaluationKey, by_file: Mapping[str, EvaluationKey]) -> Search:
        if "after" in key.attack:
            # Format 1 names those attacks by their files, which differ from run to run.
            after = (by_file[name].digest if name in by_file else name for name in key.attack["after"])
            key = key.model_copy(update={"attack": {"after": sorted(after)}})
        own = {name: value for name, value in key.attack.items() if name not in ("name", "weights", "after")}
        attack = Attack(key.name, Setup() | flatten(own | {"version": key.version}, ""), key.source or "", key.traits)
        return cls(key.protocol, key.norm, key.images, key.eps, attack, key.digest, tuple(key.attack.get("after", ())))

    @property
    def is_curve(self) -> bool:
        return self.attack.name == CURVE


def best_curve(searches: Iterable[Search]) -> Search | None:
    """The newest and largest radius search stands for the others."""
    curves = (search for search in searches if search.is_curve)
    return max(curves, key=lambda curve: (curve.attack.traits.version, curve.images), default=None)


@dataclass(frozen=True)
class Basis:
    """Searches under one protocol and norm, on the same images; the radius search may cover only some of them."""

    searches: frozenset[Search]

    @cached_property
    def attacks(self) -> list[Search]:
        return sorted(search for search in self.searches if not search.is_curve)

    @cached_property
    def curve(self) -> Search | None:
        return best_curve(self.searches)

    @property
    def images(self) -> int:
        return self.attacks[0].images

    @cached_property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys((search.attack, eps) for search in self.attacks for eps in search.eps))

    @cached_property
    def closed_eps(self) -> list[float]:
        return sorted({eps for attack, eps in self.cells if attack.traits.closes})

    @cached_property
    def eps(self) -> list[float]:
        """Those that are compared: a partial worst case is never averaged with a complete one."""
        return self.closed_eps or sorted({eps for attack, eps in self.cells if attack.is_counted})
