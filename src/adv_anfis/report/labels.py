"""How the report spells and orders things. No number depends on it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from adv_anfis.report.table import counted
from adv_anfis.results.comparisons import Contrast
from adv_anfis.results.keys import Attack, Basis
from adv_anfis.results.outcomes import format_eps
from adv_anfis.results.records import ESCALATION
from adv_anfis.results.store import slug
from adv_anfis.results.study import Group, Pool, Threat
from adv_anfis.support.hashing import digest
from adv_anfis.support.variants import differences, qualified, spelled

TITLES = {
    **{"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST", "cifar10": "CIFAR-10", "cifar100": "CIFAR-100"},
    **{"sample": "Fashion-MNIST sample", "convnet": "ConvNet", "vgg": "VGG", "resnet18": "ResNet18"},
    **{"fc": "FC", "anfis": "ANFIS", "anfis_plain": "plain ANFIS", "dcnfis": "DCNFIS", "mlp": "MLP"},
    **{"pgd": "PGD", "square": "Square", "apgd": "APGD", "fgsm": "FGSM", "autoattack": "AutoAttack"},
    **{"escalation": "the closing search", "curve": "the radius search", "worst": "the worst case", "Linf": "L∞"},
}
NOT_ROBUSTNESS = "Under protocol=normalized, which clamps normalised images and is not an L∞ robustness measurement."


def title(name: str) -> str:
    return TITLES.get(name, name)


def listed(names: Iterable[str]) -> str:
    *first, last = list(dict.fromkeys(names)) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def details(group: Group, *axes: str, but: str = "") -> str:
    said = {}
    for key, value in group.apart.part(*axes).without(but).items:
        # A setting that it lacks needs no word where it has another in that place.
        if value != "none" or not (group.setup[key] or key.rpartition(".")[0] in group.setup.flat):
            said[key.removesuffix(".name").removesuffix("._target_").removeprefix("head.")] = value
    return spelled(said)


def part_name(group: Group, axis: str) -> str:
    return qualified(title(group.setup[axis]), details(group, axis))


def dataset_name(group: Group) -> str:
    return part_name(group, "dataset")


def datasets_of(contrast: Contrast) -> list[str]:
    return [dataset_name(pair.group) for pair in contrast.pairs]


def model_name(group: Group, but: str = "") -> str:
    """`but` is a setting that is named elsewhere."""
    parts = [title(group.setup[axis]) for axis in ("model", "head") if axis != but and group.setup[axis] != "none"]
    return qualified("-".join(parts), details(group, "model", "head", "train", but=but))


def value_name(group: Group, key: str) -> str:
    """What it has for the setting that is compared."""
    if key in ("model", "head"):
        return part_name(group, key)
    named = f"{key}={group.setup[key]}"
    return qualified(named, *(each for each in details(group, key).split(", ") if not named.endswith(each)))


def attack_title(attack: Attack) -> str:
    return "an earlier closing search" if attack.name == ESCALATION and not attack.traits.closes else title(attack.name)


def attack_names(attacks: Iterable[Attack]) -> dict[Attack, str]:
    """In the order in which they are made."""
    ranked = sorted(set(attacks), key=lambda each: (each.traits.closes, not each.traits.in_paper, each))
    apart = differences([each.name for each in ranked], [each.settings.flat for each in ranked])
    return {each: qualified(attack_title(each), detail) for each, detail in zip(ranked, apart, strict=True)}


def counted_attacks(basis: Basis) -> str:
    return listed(attack_names(attack for attack, _ in basis.cells if attack.is_counted).values())


def sample_name(basis: Basis) -> str:
    return counted(basis.images, "test image")


def file_name(threat: Threat, *parts: str) -> str:
    """From keys alone. Names that a file cannot hold stay distinct."""
    safe = (part if slug(part).lower() == part else f"{slug(part)}-{digest(part)[:4]}" for part in parts)
    return "-".join([*(each for each in threat if each != "Linf"), *safe])


def every_eps(pools: Iterable[Pool]) -> list[float]:
    return sorted({eps for pool in pools for _, eps in pool.basis.cells})


def leading(pools: Sequence[Pool]) -> Pool:
    """The one that a table's caption describes."""
    return max(pools, key=lambda pool: (len(pool.seeds), pool.basis.images, -len(pool.basis.searches)))


def by_dataset(pools: Iterable[Pool]) -> dict[str, list[Pool]]:
    found: dict[str, list[Pool]] = {}
    for pool in pools:
        found.setdefault(pool.group.setup["dataset"], []).append(pool)
    return found


def full_name(group: Group) -> str:
    """Within the table of its data set."""
    return qualified(model_name(group), details(group, "dataset"))


@dataclass(frozen=True)
class Unit:
    """Of ε and of radii, one for each data set."""

    scale: int

    @classmethod
    def of(cls, pools: Sequence[Pool]) -> Unit:
        radii = [eps for _, eps in leading(pools).basis.cells if eps]
        return cls(255 if radii and all("/" in format_eps(eps) for eps in radii) else 1)

    @property
    def suffix(self) -> str:
        return "" if self.scale == 1 else f", in 1/{self.scale}"

    @property
    def decimals(self) -> int:
        return 4 if self.scale == 1 else 2

    def __call__(self, eps: float) -> str:
        return f"ε={eps:.6g}" if self.scale == 1 or not eps else f"ε={eps * self.scale:.6g}/{self.scale}"
