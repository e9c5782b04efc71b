"""Image files, read as a viewer shows them and brought to one size."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from adv_anfis.config.training import LARGEST_SIDE, SMALLEST_SIDE, DatasetSettings
from adv_anfis.data.levels import Extremes, to_bytes, white_level
from adv_anfis.data.source import Decoded, Size
from adv_anfis.support.errors import UserError
from adv_anfis.support.progress import progress_bar

MOST_PIXELS = 80_000_000
USUAL_SIDE = 224
FILES_AT_ONCE = 256
# Formats that Pillow decodes by itself; for others, such as EPS, it would start a program.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
DEEP_MODES = ("I", "I;16", "I;16L", "I;16B", "F")


@dataclass(frozen=True)
class Header:
    size: Size
    is_grey: bool
    has_more_frames: bool
    # Of an image with more than 8 bits
    extremes: Extremes | None


def choose_size(sizes: Sequence[Size], wanted: Size | None) -> tuple[Size, tuple[str, ...]]:
    if wanted:
        return wanted, ()
    if len(set(sizes)) == 1 and min(sizes[0]) >= SMALLEST_SIDE and max(sizes[0]) <= LARGEST_SIDE:
        return sizes[0], ()
    typical = np.median(sizes, axis=0)
    height, width = (max(SMALLEST_SIDE, round(side)) for side in typical * min(1, USUAL_SIDE / typical.max()))
    return (height, width), (f"Images were resized to {height} × {width}; dataset.size sets another size.",)


def render(image: Image.Image, size: Size, channels: int) -> NDArray[np.uint8]:
    """Transparent parts become white."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB").resize(size[::-1], Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(*size, channels)


def _is_heic(path: Path) -> bool:
    """Phones also export HEIC under the name .jpg."""
    with suppress(OSError), path.open("rb") as file:
        if file.read(12)[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
            return True
    return path.suffix.lower() in (".heic", ".heif")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    if path.suffix.lower() in (".dcm", ".dicom"):
        raise UserError(f"{path} is DICOM. Convert the files to 16-bit PNG first, e.g. with DCMTK's `dcmj2pnm +on2`.")
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise UserError(f"{path} has more than the limit of {MOST_PIXELS:,} pixels. Shrink it first.") from None
    except (OSError, SyntaxError, ValueError) as error:
        if _is_heic(path):
            raise UserError(
                f"{path} cannot be read: it is HEIC. Convert it to JPEG, e.g. with `heif-convert`."
            ) from None
        raise UserError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from error


def _header(path: Path) -> Header:
    with _opened(path) as image:
        # Asking a PNG for its EXIF data would decode it.
        turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        size = (image.width, image.height) if turned else (image.height, image.width)
        extremes = Extremes.of(str(path), [np.asarray(image)]) if image.mode in DEEP_MODES else None
        # The further frames of a camera's JPEG are previews.
        has_more_frames = image.format != "MPO" and getattr(image, "is_animated", False)
        return Header(size, image.mode in ("1", "L", "LA", *DEEP_MODES), has_more_frames, extremes)


def _decode(size: Size, channels: int, white: float, path: Path) -> NDArray[np.uint8]:
    with _opened(path) as stored:
        stored.draft(None, (2 * max(size),) * 2)  # lets a large JPEG decode at a fraction of its size
        image = ImageOps.exif_transpose(stored)
        if image.mode in DEEP_MODES:
            image = Image.fromarray(to_bytes(np.asarray(image), white))
        return render(image, size, channels)


def _in_parallel[T](function: Callable[[Path], T], paths: Sequence[Path], description: str) -> Iterator[list[T]]:
    with ThreadPoolExecutor(os.cpu_count()) as pool, progress_bar(description, len(paths), "image") as bar:
        for start in range(0, len(paths), FILES_AT_ONCE):
            results = list(pool.map(function, paths[start : start + FILES_AT_ONCE]))
            bar.update(len(results))
            yield results


def decode_files(paths: Sequence[Path], settings: DatasetSettings) -> Decoded:
    headers = [header for block in _in_parallel(_header, paths, "checking") for header in block]
    size, notes = choose_size([header.size for header in headers], settings.size)
    channels = settings.channels or (1 if all(header.is_grey for header in headers) else 3)
    white, scaling = white_level([header.extremes for header in headers if header.extremes], settings.white)
    notes += scaling
    if stacks := sum(header.has_more_frames for header in headers):
        notes += (f"{stacks:,} files hold several frames; the first of each is used.",)
    blocks = _in_parallel(partial(_decode, size, channels, white), paths, "decoding")
    return Decoded((*size, channels), map(np.stack, blocks), notes)
