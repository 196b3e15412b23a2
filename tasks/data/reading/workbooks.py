"""Reads a table from a sheet of an Excel or OpenDocument workbook."""

import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from slotlab.tasks.data.reading.sheets import (
    HEAD_ROWS,
    Rows,
    Sheet,
    first_row,
    rows_with_names,
    sheet_of_text,
    title_notes,
)

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(
    path: Path, header: bool | None, names: Sequence[str], wanted: str | int | None
) -> Sheet:
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        titles = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        title = _only_table(book, titles, names) if wanted is None else _named(titles, wanted)
        cells = _cells(book, title, merges=path.suffix.lower() != ".ods")
    except CalamineError as error:
        advice = "If it is text, give it the suffix .csv"
        raise ValueError(f"it cannot be read as a workbook: {error}. {advice}") from None
    top = first_row(head := _as_rows(cells[:HEAD_ROWS]), names)
    notes = [f"they are from the sheet {title!r}"] if len(titles) > 1 else []
    columns = list(zip(*cells[top:], strict=True))
    text = [pa.chunked_array([list(map(_as_text, column))], pa.string()) for column in columns]
    sheet = sheet_of_text(text, header, notes + title_notes(head[:top]))
    for k, column in enumerate(sheet.columns):  # a cell that holds a number has no decimal mark
        is_numeric = all(type(cell) in (int, float) for cell in columns[k][1:] if cell != "")
        if is_numeric and ("there is no header" not in sheet.notes or type(columns[k][0]) is float):
            sheet.columns[k] = column.cast(pa.float64())
    return sheet


def _cells(book: CalamineWorkbook, title: str, merges: bool) -> list[list[Any]]:
    """A cell that is merged over several rows gives its value to each of them."""
    sheet = book.get_sheet_by_name(title, load_merged_cells=merges)
    cells, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    for (first, column), (last, _) in sheet.merged_cell_ranges if merges else []:
        rows = cells[first - top : last - top + 1] if first >= top else []
        for row in rows[1:]:
            if 0 <= column - left < len(row):
                row[column - left] = rows[0][column - left]
    return cells


def _only_table(book: CalamineWorkbook, titles: list[str], names: Sequence[str]) -> str:
    """The one sheet that holds a table or, if several do, the one that has the target."""
    if len(titles) == 1:
        return titles[0]
    sheets = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in titles}
    heads = {title: _as_rows(sheet.to_python(nrows=HEAD_ROWS)) for title, sheet in sheets.items()}
    tables = [t for t, rows in heads.items() if sum(sum(map(bool, row)) > 1 for row in rows) > 2]
    found = [title for title in tables if rows_with_names(heads[title], names[:1])] or tables
    if len(found) != 1:
        listed = ", ".join(map(repr, found or titles))
        raise ValueError(f"the table could be on any of the sheets {listed}. Set task.sheet")
    return found[0]


def _named(titles: list[str], wanted: str | int) -> str:
    for position, title in enumerate(titles):
        if str(wanted).strip().casefold() == title.strip().casefold() or wanted == position:
            return title
    raise ValueError(f"task.sheet is {wanted!r}, but its sheets are {', '.join(map(repr, titles))}")


def _as_rows(cells: list[list[Any]]) -> Rows:
    return [[_as_text(cell).strip() for cell in row] for row in cells]


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(abs(cell).total_seconds(), 60)
        sign = "-" if cell.days < 0 else ""
        return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
