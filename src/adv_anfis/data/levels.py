"""Bringing floats and deep integers to 8 bits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adv_anfis.support.errors import UserError

# Resampling leaves floats this share past either end of their range.
OVERSHOOT = 0.1
# Read as 0 to 255, a set that is nowhere brighter would look black.
DIMMEST = 32
DEEP_WHITES = [2**bits - 1 for bits in (10, 12, 14, 16)]


@dataclass(frozen=True)
class Extremes:
    """Of one file or array."""

    name: str
    darkest: float
    brightest: float
    is_float: bool

    @classmethod
    def of(cls, name: str, blocks: Iterable[NDArray[Any]]) -> Extremes:
        ends = np.array([(block.min(), block.max()) for block in blocks])
        if not np.isfinite(ends).all():
            raise UserError(f"{name} has pixels that are NaN or infinite. Replace them.")
        return cls(name, float(ends.min()), float(ends.max()), ends.dtype.kind == "f")


def _inferred_white(parts: Sequence[Extremes]) -> int:
    top = max(parts, key=lambda part: part.brightest)
    slack = 1 + OVERSHOOT * top.is_float
    if top.brightest <= slack:
        return 1
    if not DIMMEST <= top.brightest <= DEEP_WHITES[-1]:
        raise UserError(
            f"The brightest pixel, in {top.name}, is {top.brightest:g}. Set dataset.white to what is white."
        )
    for part in parts:
        if part.is_float and 0 < part.brightest <= 1 + OVERSHOOT:
            raise UserError(
                f"{part.name} runs up to {part.brightest:g} and {top.name} to {top.brightest:g}. "
                "Save them on one scale; if they are on one, set dataset.white."
            )
    return 255 if top.brightest <= 255 * slack else min(white for white in DEEP_WHITES if top.brightest <= white)


def white_level(parts: Sequence[Extremes], wanted: float | None) -> tuple[float, tuple[str, ...]]:
    """One scale for all deep images: the fewest bits that hold their brightest value, so 12-bit scans keep contrast."""
    if not parts:
        if wanted:
            raise UserError("dataset.white is for floats and images of more than 8 bits; these have 8.")
        return 255, ()
    darkest, brightest = min(part.darkest for part in parts), max(part.brightest for part in parts)
    if darkest < -OVERSHOOT * brightest * all(part.is_float for part in parts):
        raise UserError(f"Pixel values run from {darkest:g} to {brightest:g}. Store raw pixels: 0 to 1, 255 or 65535.")
    white = wanted or _inferred_white(parts)
    clipped = f" They ran from {darkest:g} to {brightest:g}, and were clipped." * (darkest < 0 or brightest > white)
    return white, (f"Pixel values were scaled so that {white:g} is white.{clipped}",)


def to_bytes(values: NDArray[np.generic], white: float) -> NDArray[np.uint8]:
    return np.asarray(np.rint(values.astype(np.float32) * (255 / white)).clip(0, 255), np.uint8)
