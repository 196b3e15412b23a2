"""A table for a paper. It needs the packages booktabs and graphicx."""

import re
import textwrap

from slotlab.reports.tables.table import Cell, Table

SPELT = {char: "\\" + char for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",  # after a line break, these would be read as its options
    "*": "{*}",
    "−": "$-$",
    "×": r"$\times$",
    "±": r"$\pm$",
    "∞": r"$\infty$",
    "′": "$'$",
    "–": "--",
    "“": "``",
    "”": "''",
    "’": "'",
    "\xa0": "~",
}
HEADING_WIDTH, NARROWEST, ALL_COLUMNS = 10, 36, 140  # characters
PAGE = 48  # lines


def latex(table: Table, title: str) -> str:
    """The table as LaTeX. A long one is cut into several floats, since none can cross pages."""
    headings = list(table.rows[0])
    sides = "l" + ("l" if table.style == "text" else "r") * (len(headings) - 1)
    head = _row([textwrap.wrap(heading, HEADING_WIDTH) for heading in headings], sides, "b")
    width, used = max(NARROWEST, ALL_COLUMNS // len(headings)), 0
    pages: list[list[str]] = [[]]
    for row in table.rows:
        cells = [_lines(cell, width) for cell in row.values()]
        if (used := used + max(map(len, cells))) > PAGE and pages[-1]:
            pages, used = [*pages, []], max(map(len, cells))
        pages[-1].append(_row(cells, sides, "t"))
    floats = [r"% Needs \usepackage{booktabs,graphicx}"]
    for number, rows in enumerate(pages):
        caption = f"{title}{'' if title.endswith('?') else '.'} "
        caption += "Continued." if number else table.note
        floats += [
            r"\begin{table*}",
            r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{_escaped(caption.strip())}}}\smallskip",
            *([] if number else [rf"\label{{tab:{table.name}}}"]),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{sides}}}",
            *(r"\toprule", head, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
    return "\n".join(floats) + "\n"


def _lines(cell: Cell, width: int) -> list[str]:
    """A cell's wrapped lines, with its aside last."""
    return textwrap.wrap(cell.text, width) + ([f"({cell.aside})"] if cell.aside else [])


def _row(cells: list[list[str]], sides: str, anchor: str) -> str:
    return " & ".join(map(_stacked, cells, sides, anchor * len(cells))) + r" \\"


def _stacked(lines: list[str], side: str, anchor: str) -> str:
    text = r" \\ ".join(map(_escaped, lines))
    return (
        rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
        if lines[1:]
        else text
    )


def _escaped(text: str) -> str:
    return "".join(SPELT.get(char, char) for char in re.sub(r"[\r\n\t]", " ", text))
