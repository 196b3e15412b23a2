"""A table for a paper. It needs the package booktabs, and no other."""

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
HEADING_WIDTH, TEXT_WIDTH = 10, 36  # characters


def latex(table: Table, title: str) -> str:
    headings = list(table.rows[0])
    sides = "l" + ("l" if table.style == "text" else "r") * (len(headings) - 1)
    lines = [
        [
            _stacked(textwrap.wrap(h, HEADING_WIDTH), s, "b")
            for h, s in zip(headings, sides, strict=True)
        ]
    ]
    lines += [list(map(_cell, row.values(), sides)) for row in table.rows]
    head, *body = (" & ".join(line) + r" \\" for line in lines)
    caption = _escaped(f"{title.rstrip('?')}{'?' if title.endswith('?') else '.'} {table.note}")
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table*}",
            r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{caption.strip()}}}",
            rf"\label{{tab:{table.name}}}",
            rf"\begin{{tabular}}{{{sides}}}",
            r"\toprule",
            head,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}" + "\n",
        ]
    )


def _cell(cell: Cell, side: str) -> str:
    """Long text is broken into lines, and an interval goes under its estimate."""
    aside = [f"({cell.aside})"] * bool(cell.aside)
    return _stacked([*textwrap.wrap(cell.text, TEXT_WIDTH), *aside], side, "t")


def _stacked(lines: list[str], side: str, anchor: str) -> str:
    text = r" \\ ".join(map(_escaped, lines))
    return (
        rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
        if lines[1:]
        else text
    )


def _escaped(text: str) -> str:
    return "".join(SPELT.get(char, char) for char in re.sub(r"[\r\n\t]", " ", text))
