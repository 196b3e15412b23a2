"""Leaves out the rows of a sheet that are not data: totals, footnotes and repeated headers."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slotlab.tasks.data.reading.columns import SAMPLE, Parser, as_text
from slotlab.tasks.data.reading.numerals import matches
from slotlab.tasks.data.reading.sheets import Sheet

TOTAL = r"(?i)(?:^|\s)(?:sub-?)?(?:totals?|totale|sum|summe|gesamt|totaal)(?:$|[\s:])"
SUMMARY = (
    r"(?i)^(?:(?:grand |sub-?)?totals?\b.*|sum|summe|gesamt|totale|totaal|all|overall|mean|average|"
    r"avg|median|min(?:imum)?|max(?:imum)?|count|sd|std\.?(?: ?dev\.?)?|standard deviation):?$"
)
LAST_ROWS = 10  # rows at the end of a sheet that are searched for summaries and footnotes
FEWEST_ROWS = 5


def drop_extra_rows(parser: Parser, footer: int | None) -> None:
    """Drop the rows in place. With `footer`, that many last rows go, and totals are not sought."""
    sheet = parser.sheet
    _drop(sheet, _repeated_headers(sheet), "repeated the header")
    if footer is not None:
        rows = len(sheet.places)
        _drop(sheet, np.arange(rows) >= rows - footer, "were the footer")
    elif len(sheet.places) >= FEWEST_ROWS:
        advice = "held totals or notes (task.footer = 0 keeps them)"
        _drop(sheet, _summaries_at_the_end(sheet), advice)
        _drop(sheet, _labelled_sums(parser), advice)
        _drop(sheet, _last_row_if_sums(parser), advice)


def _drop(sheet: Sheet, rows: NDArray[np.bool_], reason: str) -> None:
    if rows.any():
        places = ", ".join(map(str, sheet.places[rows][:5])) + (", ..." if rows.sum() > 5 else "")
        sheet.notes.append(f"{rows.sum():,} {reason}, and were left out: row {places}")
        sheet.keep(~rows)


def _repeated_headers(sheet: Sheet) -> NDArray[np.bool_]:
    """Rows that repeat the header, as where files were concatenated."""
    same = np.full(len(sheet.places), not all(name.isdigit() for name in sheet.names))
    for name, column in zip(sheet.names, sheet.columns, strict=True):
        if name and same.any():
            is_text = column.type == pa.string()
            same &= pc.equal(column, name).fill_null(False).to_numpy() if is_text else False
    return same


def _summaries_at_the_end(sheet: Sheet) -> NDArray[np.bool_]:
    """The trailing rows that each have a label such as Mean, or only a note in the first cell."""
    rows = len(sheet.places)
    last = min(LAST_ROWS, rows // 2)
    extra, filled = np.zeros(last, bool), np.zeros((len(sheet.columns), last), bool)
    for k, column in enumerate(sheet.columns):
        filled[k] = column[-last:].is_valid().to_numpy()
        for row, cell in enumerate(column[-last:].to_pylist()):
            if isinstance(cell, str) and re.match(SUMMARY, cell.strip()):
                extra[row] |= pc.sum(pc.equal(column, cell)).as_py() == 1  # a category would recur
    if len(filled) > 2 and _is_text(sheet.columns[0]):
        extra |= filled[0] & ~filled[1:].any(0) & matches(as_text(sheet.columns[0][-last:]), r"\pL")
    return np.arange(rows) >= rows - int(np.cumprod(extra[::-1]).sum())


def _labelled_sums(parser: Parser) -> NDArray[np.bool_]:
    """Rows anywhere that say Total, if each is a sum of the rows above it, below it, or all."""
    rows = len(parser.sheet.places)
    labelled = np.zeros(rows, bool)
    for column in parser.sheet.columns:
        if _is_text(column) and not _is_mostly_numbers(column[1:SAMPLE]):
            cells = pc.unique(text := as_text(column))
            labelled |= pc.is_in(text, cells.filter(matches(cells, TOTAL))).to_numpy()
    if not 0 < labelled.sum() < rows / 2:
        return np.zeros(rows, bool)
    at = np.flatnonzero(labelled)
    for values in _number_columns(parser):
        running = np.r_[0, np.nancumsum(np.where(labelled, 0, values))]
        blocks = np.diff(running[np.r_[0, at, rows]])
        sums = np.stack([blocks[:-1], blocks[1:], np.full(len(at), running[-1])])
        if values[at].any() and np.isclose(values[at], sums, rtol=1e-3).any(0).all():
            return labelled
    return np.zeros(rows, bool)


def _last_row_if_sums(parser: Parser) -> NDArray[np.bool_]:
    """A last row of sums, whatever its label."""
    sheet = parser.sheet
    is_last: NDArray[np.bool_] = np.arange(len(sheet.places)) == len(sheet.places) - 1
    sample = [v for v in _number_columns(parser, ends=SAMPLE // 4) if not np.isnan(v[-1])]
    # Reading every column twice is slow, so first see whether the row stands out at all.
    largest = [abs(values[-1]) > np.nanmax(np.abs(values[:-1]), initial=0) for values in sample]
    if not any(largest) or np.mean(largest) < 0.3:
        return np.zeros_like(is_last)
    sums = sum(
        bool(values[-1] and np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-3))
        for values in _number_columns(parser)
    )
    has_gap = any(not column[-1].is_valid for column in sheet.columns)
    return is_last & (sums >= max(1 if has_gap else 2, len(sample) / 2))


def _number_columns(parser: Parser, ends: int = 0) -> Iterator[NDArray[np.float64]]:
    """The values of each numeric column. With `ends`, only that many first and last rows."""
    for column in parser.sheet.columns:
        if 0 < 2 * ends < len(column):
            column = pa.chunked_array([*column[:ends].chunks, *column[-ends:].chunks])
        try:
            numbers = parser.numbers(column)
        except (ValueError, NotImplementedError):
            continue  # the reader reports this column later, if it is used
        if numbers and numbers.kind.startswith("numbers"):
            yield numbers.values


def _is_text(column: Any) -> bool:
    kinds = pa.types.is_string, pa.types.is_large_string, pa.types.is_dictionary
    return any(is_kind(column.type) for is_kind in kinds)


def _is_mostly_numbers(column: Any) -> bool:
    return bool(matches(as_text(column), r"^\W*\d").sum() > len(column) / 2)
