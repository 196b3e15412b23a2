"""A CSV, TSV or Parquet file as named columns, however it was saved."""

import csv
import itertools
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

SEPARATORS = "\t;|,"  # a comma is last, since it may also be a decimal mark
LOOKED_AT = 200  # lines
MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?"]  # in a column of numbers
NUMBER = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"


class Sheet(NamedTuple):
    names: list[str]
    columns: list[Any]  # text has been trimmed, and is null where it was empty
    notes: list[str]


def read_sheet(path: Path, header: bool | None) -> Sheet:
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            table = pyarrow.parquet.read_table(path)
            return Sheet([name.strip() for name in table.column_names], table.columns, [])
        return _read_text(path, header)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8 CSV, or as Parquet") from None
    except (pa.ArrowException, csv.Error) as error:
        advice = ". Save it as UTF-8" * ("UTF8" in str(error))
        raise ValueError(f"it cannot be read: {str(error)[:300]}{advice}") from None


def _read_text(path: Path, header: bool | None) -> Sheet:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(itertools.islice(file, LOOKED_AT))
    separator, rows = _split(lines)
    width = _usual_width(rows)
    # Above the table there may be lines with a single cell, and in it blank ones.
    top = next((k for k, row in enumerate(rows) if sum(map(bool, row)) > 1), None)
    if top is None:
        raise ValueError("it has no two columns, parted by commas, semicolons, tabs or bars")
    titles = [cell for row in rows[:top] for cell in row if cell]
    notes = [f"the title {titles[0][:60]!r} was skipped"] if titles else []
    top += len(rows[top]) != width and not any(map(_is_number, rows[top])) and _is_title(rows, top)
    ragged = []

    def uneven(row: Any) -> str:
        blank = not row.text.strip(f" \t{separator}")
        ragged.extend([] if blank else [row])
        return "skip" if blank else "error"

    numbered = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(skip_rows=top, column_names=numbered, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=uneven
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        cells = f"{ragged[0].actual_columns} cells, where the rest have {width}"
        raise ValueError(f"the row {ragged[0].text[:60]!r} has {cells}") from None
    columns = table.columns
    del table
    for k, column in enumerate(columns):
        column = pc.utf8_trim_whitespace(column)
        columns[k] = pc.if_else(pc.equal(column, ""), None, column)
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= column.is_valid().to_numpy()
    if not filled.all():
        columns = [column.filter(filled) for column in columns]
    while columns[-1].null_count == len(columns[-1]):  # each line ended with a separator
        columns.pop()
    first = [column[0].as_py() or "" for column in columns]
    if _has_header(first, columns) if header is None else header:
        return Sheet(first, [column[1:] for column in columns], notes)
    return Sheet(numbered[: len(columns)], columns, [*notes, "there is no header"])


def _split(lines: list[str]) -> tuple[str, list[list[str]]]:
    """By the first separator that gives most lines the same number of cells, and several."""
    options = {
        s: [[c.strip() for c in row] for row in csv.reader(lines, delimiter=s)] for s in SEPARATORS
    }

    def regularity(separator: str) -> float:
        rows, width = (
            [row for row in options[separator] if any(row)],
            _usual_width(options[separator]),
        )
        return width > 1 and sum(len(row) == width for row in rows) / len(rows)

    separator = next(
        (s for s in SEPARATORS if regularity(s) >= 0.6), max(SEPARATORS, key=regularity)
    )
    return separator, options[separator]


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _is_title(rows: list[list[str]], top: int) -> bool:
    """A line of words with a separator in it, above a header of its own."""
    below = next((row for row in rows[top + 1 :] if any(row)), ["0"])
    return not any(map(_is_number, below))


def _has_header(first: list[str], columns: list[Any]) -> bool:
    below = [[cell for cell in column[1:LOOKED_AT].to_pylist() if cell] for column in columns]
    numeric = [k for k, cells in enumerate(below) if sum(map(_is_number, cells)) > 0.9 * len(cells)]
    counting = first in ([str(k + start) for k in range(len(first))] for start in (0, 1))
    words = [not _is_number(first[k]) for k in numeric if first[k].lower() not in MISSING]
    if words and not counting and len(set(words)) == 1:
        return words[0]
    if not numeric and any(cell in cells for cell, cells in zip(first, below, strict=True)):
        return False
    raise ValueError("its first row could be names or data. Set task.header to true or false")


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell))
