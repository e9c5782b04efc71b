"""A table, as text and as numbers. Whatever a user named something stays text in every format."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import mode
from string import ascii_lowercase
from typing import Any, Self

import numpy as np
import pandas as pd

from adv_anfis.results.statistics import wilson_interval

MISSING = "–"
MOST_COLUMNS = 9
ONE_RUN = "Brackets hold a single run's 95% interval, which leaves out the variance between seeds."


def shown(value: float, decimals: int = 1, sign: str = "-") -> str:
    return f"{value:{sign}z,.{decimals}f}".replace("-", "−")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@dataclass(frozen=True)
class Entry:
    text: str
    # What a CSV file holds instead of the text, by the ending of the column's name
    numbers: Mapping[str, float] = field(default_factory=dict)
    # Why it is marked
    reasons: Sequence[str] = ()

    @classmethod
    def number(cls, value: float, decimals: int = 1, sign: str = "-") -> Entry | str:
        return MISSING if np.isnan(value) else cls(shown(value, decimals, sign), {"": value})

    @classmethod
    def over_seeds(cls, values: Iterable[Any], scale: float = 100, decimals: int = 1, images: float = 0) -> Entry:
        """`images` is the number behind a single run's share; 0 for a figure that is no share."""
        known = np.array([value for value in values if value is not None and not np.isnan(value)], float)
        if not len(known):
            return cls("undefined", {"": np.nan})
        numbers, text = {"": scale * known.mean()}, shown(scale * known.mean(), decimals)
        if len(known) > 1:
            numbers[" sd"] = scale * known.std(ddof=1)
            text += f" ±\u00a0{shown(numbers[' sd'], decimals)}"
        elif images and known[0] <= 1:
            numbers[" low"], numbers[" high"] = (scale * end for end in wilson_interval(known[0], images))
            text += f" ({shown(numbers[' low'], decimals)}–{shown(numbers[' high'], decimals)})"
        return cls(text, numbers | {" n": len(known)})

    def marked(self, reason: str, where: object = True) -> Entry:
        return replace(self, reasons=[*self.reasons, reason]) if where else self


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#$~!])", r"\\\1", " ".join(text.split()))


def _spreadsheet_text(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def csv_text(frame: pd.DataFrame) -> str:
    texts = {column: frame[column].map(_spreadsheet_text) for column in frame.select_dtypes(exclude="number")}
    safe = frame.assign(**texts).rename(columns=_spreadsheet_text)  # type: ignore[arg-type]
    return safe.to_csv(index=False, lineterminator="\n", float_format="{:z.10g}".format)


type Row = dict[str, str | Entry]
# Each cell's text and the letters of its marks; the header comes first
type Block = list[list[tuple[str, str]]]


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Entry]]
    note: str = ""
    # How many leading columns hold names, not figures
    names: int = 1

    @classmethod
    def of(cls, name: str, title: str, rows: Sequence[Row], note: str = "", names: int = 1) -> Self:
        """From rows by column. A column that is missing in all of them is left out."""
        filled = {key for row in rows for key, cell in row.items() if cell != MISSING}
        header = [key for key in dict.fromkeys(key for row in rows for key in row) if key in filled]
        return cls(name, title, header, [[row.get(key, MISSING) for key in header] for row in rows], note, names)

    @cached_property
    def _entries(self) -> list[list[Entry]]:
        return [[Entry(cell) if isinstance(cell, str) else cell for cell in row] for row in self.rows]

    @cached_property
    def marks(self) -> dict[str, str]:
        """Each reason's letter."""
        reasons = dict.fromkeys(reason for row in self._entries for entry in row for reason in entry.reasons)
        return {reason: ascii_lowercase[n % 26] * (1 + n // 26) for n, reason in enumerate(reasons)}

    @cached_property
    def _means(self) -> list[Mapping[str, float]]:
        return [entry.numbers for row in self._entries for entry in row if " n" in entry.numbers]

    @cached_property
    def _usual_seeds(self) -> float:
        return mode([each[" n"] for each in self._means] or [1])

    @property
    def explanation(self) -> str:
        """The note, and how to read the figures."""
        endings, usual = {ending for each in self._means for ending in each}, self._usual_seeds
        over = f"{usual} seeds" + ", or over n where given" * any(
            each[" n"] != usual and " low" not in each for each in self._means
        )
        sentences = [
            self.note,
            f"Mean ± standard deviation over {over if usual > 1 else 'n seeds'}." * (" sd" in endings),
            ONE_RUN * (" low" in endings),
            "A dash means no such figure." * any(MISSING in row for row in self.rows),
        ]
        return " ".join(filter(None, sentences))

    @cached_property
    def _text(self) -> Block:
        def text(entry: Entry) -> tuple[str, str]:
            # An interval already tells of a single run.
            seeds = self._usual_seeds if " low" in entry.numbers else entry.numbers.get(" n", self._usual_seeds)
            marks = ",".join(sorted({self.marks[reason] for reason in entry.reasons}))
            return entry.text + f" (n={seeds})" * (seeds != self._usual_seeds), marks

        return [[(cell, "") for cell in self.header], *([text(entry) for entry in row] for row in self._entries)]

    def blocks(self, most_columns: int = MOST_COLUMNS) -> list[Block]:
        """Too wide a table comes in equal parts, each with the names."""
        figures = np.arange(self.names, len(self.header))
        parts = np.array_split(figures, max(1, -(-len(figures) // max(1, most_columns - self.names))))
        return [[[*row[: self.names], *(row[n] for n in part)] for row in self._text] for part in parts]

    def csv(self) -> str:
        columns: dict[str, list[object]] = {}
        for name, entries in zip(self.header, zip(*self._entries, strict=True), strict=True):
            endings = dict.fromkeys(ending for entry in entries for ending in entry.numbers)
            columns |= {name + ending: [entry.numbers.get(ending) for entry in entries] for ending in endings}
            columns.setdefault(name, [entry.text if entry.text != MISSING else "" for entry in entries])
        # A CSV file has no caption, so what must not be lost goes in a column.
        marked = (zip(self.header, row, strict=True) for row in self._entries)
        notes = [" ".join(f"{name}: {why}" for name, entry in row for why in entry.reasons) for row in marked]
        notes[0] = f"{self.title}. {self.note} {notes[0]}".strip()
        return csv_text(pd.DataFrame(columns).assign(note=notes))

    def markdown(self) -> str:
        def marked(text: str, marks: str) -> str:
            return markdown_text(text) + f"<sup>{marks}</sup>" * bool(marks)

        header, *rows = (" | ".join(marked(*cell) for cell in row) for row in self._text)
        rule = " | ".join(["---"] * self.names + ["---:"] * (len(self.header) - self.names))
        body = "\n".join(f"| {row} |" for row in (header, rule, *rows))
        notes = (f"{marked('', mark)} {markdown_text(reason)}" for reason, mark in self.marks.items())
        return "\n\n".join([f"**{markdown_text(self.title)}**", body, markdown_text(self.explanation), *notes]) + "\n"
