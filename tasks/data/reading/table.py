"""A table of the user's own."""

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
        Column | None, Field(description="a column, by name or by position from 0; the y of (X, y)")
    ] = None,
    extra_targets: Annotated[Columns, Field(description="further columns to learn")] = [],  # noqa: B006
    inputs: Annotated[Columns, Field(description="if not all the others but identifiers")] = [],  # noqa: B006
    exclude: Annotated[Columns, Field(description="columns that are not inputs")] = [],  # noqa: B006
    group: Annotated[Column | None, Field(description="its rows stay on one side")] = None,
    stage_by: Annotated[Column | None, Field(description="its values are taught in turn")] = None,
    sheet: Annotated[
        Column | None, Field(description="of a workbook: a name or a position")
    ] = None,
    encoding: Annotated[str, Field(description="of a text file")] = "utf-8",
    header: Annotated[bool | None, Field(description="whether the first row is names")] = None,
    footer: Annotated[
        int | None, Field(ge=0, description="last rows to leave out; else totals are looked for")
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, Field(description="the decimal mark")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Field(description="of dates such as 01/02/2024")
    ] = None,
    missing: Annotated[Cells, Field(description="further markers of a missing value")] = [],  # noqa: B006
    not_missing: Annotated[Cells, Field(description="usual markers that are values here")] = [],  # noqa: B006
    categories: Annotated[Columns, Field(description="columns to read as such")] = [],  # noqa: B006
    numbers: Annotated[Columns, Field(description="targets that are not classes")] = [],  # noqa: B006
    symbols: Annotated[Columns, Field(description="columns to split by letter")] = [],  # noqa: B006
) -> Dataset:
    """Learn one column of a file from the others."""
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
