"""Tables that fit an article's page at a legible size: cells wrap, and a large table is continued in another."""

import re
from collections.abc import Sequence
from itertools import batched, product

import numpy as np

from adv_anfis.report.table import Block, Table

SPELLINGS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "–": "--", "\u00a0": "~"},
    **{"ε": r"$\varepsilon$", "α": r"$\alpha$", "∞": r"$_\infty$", "±": r"$\pm$", "×": r"$\times$", "−": "$-$"},
    **{"“": "``", "”": "''", "\u2019": "'", "\u200b": r"\allowbreak{}"},
}
# In points, for the article class and \footnotesize
LINE, GAP, NARROW, WIDE = 345, 6, 4.3, 7.0
LONGEST_WORD, MOST_ROWS = 13, 18


def _breakable(text: str) -> str:
    # pdfLaTeX stops at letters beyond Latin-1, so those are written as code points.
    latin = "".join(c if c in SPELLINGS or ord(c) < 0x100 else f"[U+{ord(c):04X}]" for c in text)

    def broken(word: re.Match[str]) -> str:
        return "\u200b".join(re.findall(rf"[^-=./_]{{1,{LONGEST_WORD}}}[-=./_]?|.", word[0]))

    return re.sub(rf"\S{{{LONGEST_WORD + 1},}}", broken, re.sub(r"[\0- ]+", " ", latin))


def latex_text(text: str) -> str:
    return "".join(SPELLINGS.get(character, character) for character in _breakable(text))


def _widths(block: Block, separator: str) -> np.typing.NDArray[np.float64]:
    """Of each column's widest piece, where its cells are split at this."""

    def width(piece: str) -> float:
        return sum(WIDE if c.isupper() or c in "±−+=%&<>@#mw" else 2.5 if c in ".,il\u00a0 " else NARROW for c in piece)

    pieces = [[re.split(separator, _breakable(text) + marks) for text, marks in row] for row in block]
    return np.array([[max(map(width, cell)) + GAP + 1 for cell in row] for row in pieces]).max(0)


def _columns(block: Block, names: int) -> str:
    least, rows, natural = _widths(block, "[ \u200b]"), _widths(block[1:], "\n"), _widths(block, "\n")
    if natural.sum() <= LINE:
        return "l" * names + "r" * (len(natural) - names)
    # Headers wrap first, then names, then figures.
    widths = least
    for wish in (np.where(np.arange(len(rows)) < names, 0, rows), rows, natural):
        lack = (wish - widths).clip(0)
        widths = widths + lack * np.clip((LINE - widths.sum()) / max(lack.sum(), 1), 0, 1)
    sides = ["right" if column < names else "left" for column in range(len(widths))]
    return "".join(
        rf">{{\ragged{side}\arraybackslash}}p{{\dimexpr{int(1000 * width / LINE) / 1000}\linewidth-2\tabcolsep}}"
        for side, width in zip(sides, widths, strict=True)
    )


def latex(table: Table) -> str:
    def line(cells: Sequence[tuple[str, str]]) -> str:
        return (
            " & ".join(latex_text(text) + rf"\textsuperscript{{{marks}}}" * bool(marks) for text, marks in cells)
            + r" \\"
        )

    choices = [table.blocks(columns) for columns in range(len(table.header), table.names, -1)] or [table.blocks()]
    fitting = (blocks for blocks in choices if all(_widths(block, "[ \u200b]").sum() <= LINE for block in blocks))
    parts = product(next(fitting, choices[-1]), batched(range(1, len(table.rows) + 1), MOST_ROWS, strict=False))
    lines = ["% Needs the packages array and booktabs."]
    for number, (block, rows) in enumerate(parts, 1):
        used = {mark for row in rows for _, marks in block[row] for mark in marks.split(",")}
        notes = (
            rf"\textsuperscript{{{mark}}}\,{latex_text(reason)}\par"
            for reason, mark in table.marks.items()
            if mark in used
        )
        caption = f"{table.title}. {table.explanation}" if number == 1 else f"{table.title} (continued)."
        lines += [
            r"\begin{table}[htbp]\centering\sloppy",
            rf"\caption{{{latex_text(caption.strip())}}}\label{{tab:{table.name}{f':{number}' * (number > 1)}}}",
            rf"\smallskip\footnotesize\setlength{{\tabcolsep}}{{{GAP / 2:g}pt}}",
            rf"\begin{{tabular}}{{{_columns(block, table.names)}}}",
            *(r"\toprule", line(block[0]), r"\midrule", *(line(block[row]) for row in rows), r"\bottomrule"),
            *(r"\end{tabular}\par\smallskip\raggedright", *notes, r"\end{table}"),
        ]
    return "\n".join(lines) + "\n"


def latex_document(tables: Sequence[Table]) -> str:
    body = "".join(f"{latex(table)}\\clearpage\n" for table in tables)
    preamble = "\\documentclass{article}\n\\usepackage[T1]{fontenc}\n\\usepackage{array,booktabs}\n"
    return f"{preamble}\\begin{{document}}\n{body}\\end{{document}}\n"
