"""What all figures share."""

import base64
import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adv_anfis.results.study import Group

# Okabe and Ito's palette, which colour-blind readers can tell apart
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
LINES = ("-", "--", ":", "-.")
MARKERS = "os^Dv<>PX*"
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,
    # A user's $ is a dollar sign.
    "text.parse_math": False,
}
DOTS_PER_INCH = 150
type Styles = dict[Group, dict[str, Any]]


def styles(groups: Sequence[Group]) -> Styles:
    """A colour for each head and recipe, a line for each backbone, and a marker for both; the same in every figure."""
    by_head = sorted(groups, key=lambda group: (group.setup["head"] != "fc", group.setup["head"] != "anfis"))
    heads = list(dict.fromkeys(group.portable.without("model") for group in by_head))
    models = list(dict.fromkeys(group.setup.part("model") for group in groups))

    def style(head: int, model: int) -> dict[str, Any]:
        colour, marker = COLOURS[(head if len(heads) > 1 else model) % len(COLOURS)], head + model * len(heads)
        return {"color": colour, "marker": MARKERS[marker % len(MARKERS)], "linestyle": LINES[model % len(LINES)]}

    return {g: style(heads.index(g.portable.without("model")), models.index(g.setup.part("model"))) for g in groups}


@dataclass(frozen=True)
class Drawing:
    """A figure, rendered only in the formats that are asked for."""

    figure: Figure
    name: str
    caption: str

    def _saved(self, **options: Any) -> bytes:
        with styled():
            # Laid out once, where each `savefig` would do it again
            if layout := self.figure.get_layout_engine():
                layout.execute(self.figure)
                self.figure.set_layout_engine(None)
            self.figure.savefig(file := io.BytesIO(), **options)
        return file.getvalue()

    @cached_property
    def png(self) -> bytes:
        return self._saved(format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})

    @cached_property
    def pdf(self) -> bytes:
        return self._saved(format="pdf", metadata={"CreationDate": None})

    @property
    def width(self) -> int:
        """On a page, in CSS pixels."""
        return round(105 * self.figure.get_figwidth())

    @property
    def uri(self) -> str:
        return png_uri(self.png)


def png_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(STYLE):
        yield


def panels(count: int, columns: int, width: float = 0, height: float = 2.8) -> tuple[Figure, list[Axes]]:
    """`count` axes, each of this size in inches."""
    columns, width = min(count, columns), width or (4.4 if count > 1 else 6.5)
    rows = math.ceil(count / columns)
    figure = Figure((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def shared_legend(figure: Figure) -> None:
    """Below the panels, with each label once."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        columns = max(1, min(len(entries), int(figure.get_figwidth() / (0.7 + 0.065 * max(map(len, entries))))))
        figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(entries) / columns))
        figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns, handlelength=3)
