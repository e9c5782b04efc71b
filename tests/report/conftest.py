import io

import pytest
from matplotlib.figure import Figure


@pytest.fixture
def undrawn(monkeypatch):
    """A figure's files hold its numbers, which is much quicker than drawing them."""

    def write_numbers(figure: Figure, file: io.BytesIO, **_):
        for axes in figure.axes:
            file.writelines(f"{line.get_xydata().round(9).tolist()}\n".encode() for line in axes.lines)
            file.writelines(f"{bar.get_width():.9f}\n".encode() for bar in axes.patches)

    monkeypatch.setattr(Figure, "savefig", write_numbers)
