"""A table as named columns, whatever file it came from, and how its header is found."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from slotlab.tasks.data.reading.missing import AMONG_NUMBERS

HEAD_ROWS = 200  # rows at the top of a file, from which its layout is judged
PLAIN_NUMBER = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
TARGET_KEY = b"slotlab.target"  # in a Parquet file's metadata: the column that was the y of (X, y)

Rows = list[list[str]]


@dataclass
class Sheet:
    names: list[str]
    columns: list[Any]  # Arrow arrays. Text has been trimmed, and is null where it was empty
    places: NDArray[np.int64]  # each row's position among the file's rows of data, from 0
    notes: list[str] = field(default_factory=list)
    separator: str = ""  # between the cells of a text file
    index: frozenset[int] = frozenset()  # the columns that were a data frame's index
    target: str | None = None  # the target column, if the file's metadata names one

    def __post_init__(self) -> None:
        self.length = len(self.places)  # includes the rows that are left out later

    def keep(self, rows: NDArray[np.bool_]) -> None:
        """Keep the rows where the mask is true, in place."""
        if not rows.all():
            self.columns = [column.filter(rows) for column in self.columns]
            self.places = self.places[rows]

    def label(self, position: int) -> str:
        return self.names[position] or f"column {position}"


def usual_width(rows: Rows) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def rows_with_names(rows: Rows, names: Sequence[str]) -> list[int]:
    """The rows that could be a header with these names, the likeliest first."""
    wanted, width = {name.strip().casefold() for name in names}, usual_width(rows)
    found = {
        k: len(wanted & {cell.casefold() for cell in row})
        for k, row in enumerate(rows)
        if len(row) > 1 and abs(len(row) - width) <= 1
    }
    return sorted((k for k in found if found[k]), key=lambda k: (len(rows[k]) != width, -found[k]))


def first_row(rows: Rows, names: Sequence[str]) -> int:
    """Where the table begins, below any titles. `names` are some that its header should have."""
    if named := rows_with_names(rows, names):
        return named[0]
    filled, width = [k for k, row in enumerate(rows) if sum(map(bool, row)) > 1], usual_width(rows)
    if not filled:
        raise ValueError(
            "it has no two columns, parted by commas, semicolons, tabs, bars or spaces"
        )
    # A title may have a separator in it. It is then a row of another width, above a row of words.
    full = next((k for k in filled if len(rows[k]) == width), filled[0])
    return filled[0] if any(map(is_plain_number, rows[full])) else full


def title_notes(rows_above: Rows) -> list[str]:
    titles = [cell for row in rows_above for cell in row if cell]
    return [f"the title {titles[0][:60]!r} was skipped"] if titles else []


def sheet_of_text(columns: list[Any], header: bool | None, notes: list[str]) -> Sheet:
    """A sheet from text columns that begin at the table's first row. Blank rows are left out."""
    for k, column in enumerate(columns):
        column = pc.utf8_trim_whitespace(column)
        columns[k] = pc.if_else(pc.equal(column, ""), None, column)
    while columns[-1].null_count == len(columns[-1]):  # each line ended with a separator
        columns.pop()
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= column.is_valid().to_numpy()
    first = [column[0].as_py() or "" for column in columns]
    if _has_header(first, columns) if header is None else header:
        columns, filled = [column[1:] for column in columns], filled[1:]
    else:
        first, notes = [str(k) for k in range(len(columns))], [*notes, "there is no header"]
    sheet = Sheet(first, columns, np.arange(len(filled)), notes)
    sheet.keep(filled)
    return sheet


def is_plain_number(cell: str) -> bool:
    return bool(re.fullmatch(PLAIN_NUMBER, cell))


def _has_header(first: list[str], columns: list[Any]) -> bool:
    below = [[cell for cell in column[1:HEAD_ROWS].to_pylist() if cell] for column in columns]
    words = [
        not is_plain_number(name)
        for name, cells in zip(first, below, strict=True)
        if sum(map(is_plain_number, cells)) > 0.9 * len(cells) and name.lower() not in AMONG_NUMBERS
    ]
    counting = first in ([str(k + start) for k in range(len(first))] for start in (0, 1))
    if not first[0] and first[1:] == [str(k) for k in range(len(first) - 1)]:
        return True  # an index, beside columns that pandas numbered
    if words and not counting and len(set(words)) == 1:
        return words[0]
    if not words and any(cell in cells for cell, cells in zip(first, below, strict=True)):
        return False
    raise ValueError("its first row could be names or data. Set task.header to true or false")
