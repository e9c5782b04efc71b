"""A table of text, in each format. Whatever a user named something stays text in all of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

MISSING = "–"
LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "–": "--", "†": r"$\dagger$"},
    **{"ε": r"$\varepsilon$", "α": r"$\alpha$", "∞": r"$_\infty$", "±": r"$\pm$", "×": r"$\times$"},
}
LATEX_PREAMBLE = "\\usepackage[T1]{fontenc}\n\\usepackage{booktabs,graphicx}\n"
NUMERIC = re.compile(r"[+-]?[0-9.]+(?:[ %(),.0-9+±=–†-]|n=|to|points)*")


def _one_line(text: str) -> str:
    return " ".join(text.split())


def latex_text(text: str) -> str:
    # pdfLaTeX stops at letters beyond Latin, so those are written as code points.
    return "".join(LATEX.get(c, c if ord(c) < 0x100 else f"{{[}}U+{ord(c):04X}{{]}}") for c in _one_line(text))


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#$~!])", r"\\\1", _one_line(text))


def _spreadsheet_text(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula and not NUMERIC.fullmatch(str(value)) else value


def csv_text(frame: pd.DataFrame) -> str:
    texts = {column: frame[column].map(_spreadsheet_text) for column in frame.select_dtypes(exclude="number")}
    safe = frame.assign(**texts).rename(columns=_spreadsheet_text)  # type: ignore[arg-type]
    return safe.to_csv(index=False, lineterminator="\n", float_format="%.10g")


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    # How many leading columns hold names, not figures
    names: int = 1

    @property
    def is_empty(self) -> bool:
        return all(cell == MISSING for row in self.rows for cell in row[self.names :])

    def csv(self) -> str:
        frame = pd.DataFrame(list(self.rows), columns=list(self.header))
        # A CSV file has no caption, so what must not be lost goes in a column.
        return csv_text(frame.assign(note=[f"{self.title}. {self.note}".strip()] + [""] * (len(frame) - 1)))

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(map(markdown_text, cells))} |\n"

        rule = "|" + " --- |" * self.names + " ---: |" * (len(self.header) - self.names) + "\n"
        body = "".join(map(line, self.rows))
        return f"**{markdown_text(self.title)}**\n\n{line(self.header)}{rule}{body}\n{markdown_text(self.note)}\n"

    def latex(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return " & ".join(map(latex_text, cells)) + " \\\\\n"

        columns = "l" * self.names + "r" * (len(self.header) - self.names)
        return (
            "% Needs the packages booktabs and graphicx.\n\\begin{table}[htbp]\n\\centering\n"
            f"\\caption{{{latex_text(f'{self.title}. {self.note}')}}}\n"
            "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
            f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{line(self.header)}\\midrule\n"
            f"{''.join(map(line, self.rows))}\\bottomrule\n\\end{{tabular}}}}\n\\end{{table}}\n"
        )


def latex_document(tables: Sequence[Table]) -> str:
    body = "".join(f"{table.latex()}\\clearpage\n" for table in tables)
    return f"\\documentclass{{article}}\n{LATEX_PREAMBLE}\\begin{{document}}\n{body}\\end{{document}}\n"
