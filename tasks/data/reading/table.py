"""The `table` task: a dataset from the user's file."""

# ruff: noqa: B006

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from slotlab.tasks.data.dataset import Dataset

Column = str | int
Columns = list[Column]
Cells = list[str | int | float]


def table(
    path: Annotated[str, Field(description="a text, Excel, Parquet, Feather or NumPy file")],
    target: Annotated[
        Column | None, Field(description="column to learn: name or position from 0; y of (X, y)")
    ] = None,
    extra_targets: Annotated[Columns, Field(description="further columns to learn")] = [],
    inputs: Annotated[
        Columns, Field(description="input columns; by default all the rest but identifiers")
    ] = [],
    exclude: Annotated[Columns, Field(description="columns that are not inputs")] = [],
    group: Annotated[
        Column | None, Field(description="rows with one value in this column stay in one split")
    ] = None,
    stage_by: Annotated[
        Column | None, Field(description="column whose values are taught in turn, as stages")
    ] = None,
    sheet: Annotated[
        Column | None, Field(description="the workbook's sheet, by name or position")
    ] = None,
    encoding: Annotated[str, Field(description="a text file's encoding")] = "utf-8",
    header: Annotated[bool | None, Field(description="whether row 1 has column names")] = None,
    footer: Annotated[
        int | None, Field(ge=0, description="last rows to drop; by default totals are detected")
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, Field(description="the decimal mark")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Field(description="how to read dates like 01/02/2024")
    ] = None,
    missing: Annotated[Cells, Field(description="further markers of a missing value")] = [],
    not_missing: Annotated[Cells, Field(description="missing-value markers to keep")] = [],
    categories: Annotated[Columns, Field(description="columns to read as categories")] = [],
    numbers: Annotated[Columns, Field(description="columns to read as numbers, not classes")] = [],
    symbols: Annotated[Columns, Field(description="columns to read letter by letter")] = [],
) -> Dataset:
    """Learn one column of a table file from the other columns."""
    # These import pyarrow, which is slow.
    from slotlab.tasks.data.reading.assembly import Roles, assemble
    from slotlab.tasks.data.reading.columns import Parser
    from slotlab.tasks.data.reading.extra_rows import drop_extra_rows
    from slotlab.tasks.data.reading.formats import read_sheet
    from slotlab.tasks.data.reading.missing import Markers
    from slotlab.tasks.data.reading.reader import Reader

    roles = Roles(
        target, extra_targets, inputs, exclude, group, stage_by, categories, numbers, symbols
    )
    cells = read_sheet(Path(path), header, roles.names, sheet, encoding)
    parser = Parser(cells, decimal, date_order, Markers(missing, not_missing))
    drop_extra_rows(parser, footer)
    return assemble(Reader(parser), roles)
