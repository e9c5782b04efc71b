"""Naming the settings in which like things differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

# When more settings than this differ, each is named only where it leaves its most common value.
MOST_ALWAYS_NAMED = 2
Flat = dict[str, str]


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


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Class 2 before class 10."""

    def key(name: str) -> tuple[list[str | int], str]:
        parts = re.split(r"([0-9]{1,18})", name.casefold())
        return [int(part) if position % 2 else part for position, part in enumerate(parts)], name

    return sorted(set(names), key=key)
