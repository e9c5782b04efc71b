"""Self-contained pages."""

import io
import re
from collections.abc import Callable

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray
from PIL import Image

from adv_anfis.report.drawing import png_uri
from adv_anfis.results.outcomes import format_eps


def picture_uri(pixels: NDArray[np.generic]) -> str:
    """Of (channels, height, width) values from 0 to 255."""
    array = np.asarray(pixels, float).round().clip(0, 255).astype(np.uint8).transpose(1, 2, 0)
    Image.fromarray(array[..., 0] if array.shape[2] == 1 else array).save(content := io.BytesIO(), "PNG")
    return png_uri(content.getvalue())


def _teller() -> Callable[[str], str]:
    """Leaves out the sentences that the table before had too, but for those that name a sample."""
    notes: list[list[str]] = [[]]

    def once(text: str) -> str:
        notes.append(re.split(r"(?<=\.) (?=[A-Z])", text))
        return " ".join(each for each in notes[-1] if each not in notes[-2] or each.startswith("On "))

    return once


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("adv_anfis.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"eps": format_eps, "once": _teller(), "percent": "{:.1%}".format}
    return environment.get_template(template).render(values)
