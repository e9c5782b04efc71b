"""Tables that fit an article's page at a legible size: cells wrap, and a large table is continued in another."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from adv_anfis.report.table import Block, Table

SPELLINGS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "–": "--", "\u00a0": "~"},
    **{"ε": r"$\varepsilon$", "α": r"$\alpha$", "∞": r"$_\infty$", "±": r"$\pm$", "×": r"$\times$", "−": "$-$"},
    **{"“": "``", "”": "''", "\u2019": "'", "\u200b": r"\allowbreak{}"},
}
# In points, for the article class and \footnotesize
LINE, GAP, USUAL, CAPITAL = 345, 6, 4.3, 6.6
WIDTHS = (
    dict.fromkeys(".,il\u00a0 ", 2.8)
    | dict.fromkeys("()-/ftr", 3.5)
    | dict.fromkeys("±−+=%&<>@#mw", 7)
    | dict.fromkeys("MW", 8.8)
)
LONGEST_WORD, MOST_LINES = 13, 35


@cache
def _breakable(text: str) -> str:
    # pdfLaTeX stops at letters beyond Latin-1, so those are written as code points.
    latin = "".join(c if c in SPELLINGS or ord(c) < 0x100 else f"[U+{ord(c):04X}]" for c in text)

    def broken(word: re.Match[str]) -> str:
        return "\u200b".join(re.findall(rf"[^-=./_]{{1,{LONGEST_WORD}}}[-=./_]?|.", word[0]))

    return re.sub(rf"\S{{{LONGEST_WORD + 1},}}", broken, re.sub(r"[\0- ]+", " ", latin))


def latex_text(text: str) -> str:
    return "".join(SPELLINGS.get(character, character) for character in _breakable(text))


@cache
def _width(text: str, separator: str) -> float:
    """Of its widest piece, where it is split at this."""
    pieces = re.split(separator, _breakable(text))
    return max(sum(WIDTHS.get(c, CAPITAL if c.isupper() else USUAL) for c in p) for p in pieces)


def _widths(block: Block, separator: str = "\n") -> NDArray[np.float64]:
    return np.array([[_width(text, separator) + 3 * len(marks) + 1 for text, marks in row] for row in block])


def _least(block: Block) -> NDArray[np.float64]:
    return np.array(_widths(block, "[ \u200b]|(?<=[a-z]-)").max(0) + GAP)


def _fitted(block: Block, names: int) -> NDArray[np.float64]:
    """Headers wrap first, then names, then figures."""
    widths, cells = _least(block), _widths(block) + GAP
    rows = cells[1:].max(0)
    for wish in (np.where(np.arange(len(rows)) < names, 0, rows), rows, cells.max(0)):
        lack = (wish - widths).clip(0)
        widths = widths + lack * np.clip((LINE - widths.sum()) / max(lack.sum(), 1), 0, 1)
    return widths


def _marked(text: str, marks: str) -> str:
    return latex_text(text) + rf"\textsuperscript{{{marks}}}" * bool(marks)


def _column(width: float, ragged: str) -> str:
    return rf">{{\ragged{ragged}\arraybackslash}}p{{\dimexpr{int(1000 * width / LINE) / 1000}\linewidth-2\tabcolsep}}"


def _tabulars(table: Table) -> Iterator[list[str]]:
    """The first of several names becomes a line above its rows."""
    above = int(table.names > 1)
    choices = (table.blocks(columns) for columns in range(len(table.header), table.names, -1))
    fitting = (blocks for blocks in choices if all(_least(block)[above:].sum() <= LINE for block in blocks))
    for block in next(fitting, None) or table.blocks(table.names + 1):
        cells, names = [row[above:] for row in block], table.names - above
        widths, texts = _fitted(cells, names), [" & ".join(_marked(*cell) for cell in row) + r" \\" for row in cells]
        columns = "".join(_column(width, "right" if n < names else "left") for n, width in enumerate(widths))
        across = rf"\addlinespace\multicolumn{{{len(widths)}}}{{{_column(widths.sum() - 2, 'right')}}}"
        # Wrapped lines are seldom full.
        heights = np.ceil(((_widths(cells) / (widths - GAP)).max(1) - 1.001).clip(0) * 1.4) + 1
        heights[1:] += 1.5 * above * np.array([row[0] != before[0] for before, row in pairwise(block)])
        for _, part in groupby(range(1, len(block)), (heights.cumsum() // MOST_LINES).__getitem__):
            lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", texts[0], r"\midrule"]
            for name, rows in groupby(part, [row[0] for row in block].__getitem__):
                lines += [rf"{across}{{\emph{{{_marked(*name)}}}}} \\"] * above + [texts[row] for row in rows]
            yield [*lines, r"\bottomrule", r"\end{tabular}\par\smallskip\raggedright"]


def latex(table: Table) -> str:
    lines = ["% Needs the packages array and booktabs."]
    for number, tabular in enumerate(_tabulars(table), 1):
        used = ",".join(re.findall(r"\\textsuperscript\{(.*?)\}", "".join(tabular))).split(",")
        notes = (rf"{_marked('', mark)}\,{latex_text(why)}\par" for why, mark in table.marks.items() if mark in used)
        caption = f"{table.title}. {table.explanation}" if number == 1 else f"{table.title} (continued)."
        lines += [
            r"\begin{table}[htbp]\centering\sloppy",
            rf"\caption{{{latex_text(caption.strip())}}}\label{{tab:{table.name}{f':{number}' * (number > 1)}}}",
            rf"\smallskip\footnotesize\setlength{{\tabcolsep}}{{{GAP / 2:g}pt}}",
            *(*tabular, *notes, r"\end{table}"),
        ]
    return "\n".join(lines) + "\n"


def latex_document(tables: Sequence[str]) -> str:
    body = "".join(f"{table}\\clearpage\n" for table in tables)
    preamble = "\\documentclass{article}\n\\usepackage[T1]{fontenc}\n\\usepackage{array,booktabs}\n"
    return f"{preamble}\\begin{{document}}\n{body}\\end{{document}}\n"
