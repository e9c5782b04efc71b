"""Naming the settings in which like things differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

# A value that this share of like things have goes without saying, so that a stray one renames no other.
USUAL = 2 / 3
Flat = dict[str, str]


def flatten(settings: Mapping[str, Any], prefix: str) -> Flat:
    flat: Flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = (
                f"{value:.10g}" if isinstance(value, float) else "null" if value is None else str(value)
            )
    return flat


def unusual(peers: Sequence[Hashable], settings: Sequence[Flat]) -> list[Flat]:
    """For each item, the settings that set it apart from others with the same entry in `peers`."""
    keys: dict[Hashable, set[str]] = defaultdict(set)
    for peer, flat in zip(peers, settings, strict=True):
        keys[peer].update(flat)
    filled = [
        [(peer, key, flat.get(key, "none")) for key in sorted(keys[peer])]
        for peer, flat in zip(peers, settings, strict=True)
    ]
    sizes, counts = Counter(peers), Counter(entry for entries in filled for entry in entries)
    return [{k: v for peer, k, v in entries if counts[peer, k, v] / sizes[peer] < USUAL} for entries in filled]


def spelled(settings: Flat) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def differences(peers: Sequence[Hashable], settings: Sequence[Flat]) -> list[str]:
    return list(map(spelled, unusual(peers, settings)))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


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


def in_order_of_value(values: Iterable[str]) -> list[str]:
    """0.05 before 0.1."""
    names = in_natural_order(values)
    try:
        return sorted(names, key=float)
    except ValueError:
        return names
