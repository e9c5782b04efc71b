"""Names that tell runs apart. Two things share a label only if they agree in every setting."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from adv_anfis.data.source import in_natural_order

TITLES = {
    "mnist": "MNIST",
    "fashion_mnist": "Fashion-MNIST",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "convnet": "ConvNet",
    "vgg": "VGG",
    "resnet18": "ResNet18",
    "fc": "FC",
    "anfis": "ANFIS",
    "anfis_plain": "plain ANFIS",
    "dcnfis": "DCNFIS",
    "mlp": "MLP",
    "pgd": "PGD",
    "square": "Square",
    "autoattack": "AutoAttack",
    "worst": "the worst case",
}
BASELINE = TITLES["fc"]
# When more settings than this differ, each is named only where it leaves its most common value.
MOST_ALWAYS_NAMED = 2
Flat = dict[str, str]


def title(name: str) -> str:
    return TITLES.get(name, name)


def in_order(labels: Any) -> list[str]:
    """Distinct labels, the built-in ones in the paper's order."""
    ranks = {name: rank for rank, name in enumerate(TITLES.values())}
    return sorted(in_natural_order(labels), key=lambda label: ranks.get(label.split(" (")[0], len(ranks)))


def flatten(settings: Mapping[str, Any], prefix: str) -> Flat:
    flat: Flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = f"{value:.10g}" if isinstance(value, float) else str(value)
    return flat


def differences(peers: Sequence[Hashable], settings: Sequence[Flat]) -> list[str]:
    """For each item, the settings in which it differs from others with the same entry in `peers`."""
    variants: dict[Hashable, set[frozenset[tuple[str, str]]]] = defaultdict(set)
    for peer, flat in zip(peers, settings, strict=True):
        variants[peer].add(frozenset(flat.items()))
    named = {}
    for peer, distinct in variants.items():
        flats = [dict(variant) for variant in distinct]
        counts = {key: Counter(flat.get(key, "none") for flat in flats) for key in sorted(set().union(*flats))}
        varying = [key for key, count in counts.items() if len(count) > 1]
        for flat in flats:
            values = {key: flat.get(key, "none") for key in varying}
            if len(varying) > MOST_ALWAYS_NAMED:
                values = {key: value for key, value in values.items() if 2 * counts[key][value] <= len(flats)}
            named[peer, frozenset(flat.items())] = ", ".join(f"{key}={value}" for key, value in values.items())
    return [named[peer, frozenset(flat.items())] for peer, flat in zip(peers, settings, strict=True)]


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def qualified(name: str, *parts: str) -> str:
    return f"{name} ({joined(*parts)})" if any(parts) else name


def model_name(model: str, head: str, condition: str = "") -> str:
    """As in the paper, a model with the FC head goes by its backbone's name."""
    return qualified(model if head == BASELINE else f"{model}-{head}", condition)
