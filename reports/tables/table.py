"""What every table shares: its cells, and how numbers are written in them."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from slotlab.training.tables.schema import Column

Row = Mapping[Any, Any]


class Cell(NamedTuple):
    text: str
    aside: str = ""  # in small type; usually an interval

    @property
    def spoken(self) -> str:
        return f"{self.text} ({self.aside})" if self.aside else self.text

    def noting(self, remark: str) -> "Cell":
        return Cell(self.text, "; ".join(filter(None, [self.aside, remark])))


# By heading: a column of the data with its number format, or a function that makes the cell.
Layout = dict[str, tuple[str, Callable[[float], str]] | Callable[[Row], Cell]]


@dataclass(frozen=True)
class Table:
    name: str  # of its file
    title: str
    note: str
    data: pd.DataFrame  # written as CSV
    rows: list[dict[str, Cell]]  # shown on the page, by heading
    style: str = ""  # "text" aligns every column to the left

    @property
    def has_long_names(self) -> bool:
        return any(len(next(iter(row.values())).text) > 30 for row in self.rows)


def records(table: pd.DataFrame) -> list[Row]:
    return list(table.to_dict("records"))


def condition_rows(data: pd.DataFrame, layout: Layout) -> list[dict[str, Cell]]:
    """The cells of a table with a row for each condition. Its name comes first.

    >>> condition_rows(summary, {"Seeds": count_cell, "Solved": ("share_solved", percent)})
    """
    return [
        {"Condition": row_name(row["condition"])}
        | {text: how(row) if callable(how) else estimate(row, *how) for text, how in layout.items()}
        for row in records(data)
    ]


def aligned(rows: list[dict[str, Cell]]) -> list[dict[str, Cell]]:
    """Give every row the same headings, with empty cells where it has none."""
    headings = dict.fromkeys(heading for row in rows for heading in row)
    return [{heading: row.get(heading, Cell("")) for heading in headings} for row in rows]


def row_name(condition: str) -> Cell:
    """A condition's name, with its point of the grid in small type."""
    name, comma, point = re.split(r"(, (?=[\w.]+=)|$)", condition, maxsplit=1)
    return Cell(name, point) if comma and "=" not in name else Cell(condition)


def count_cell(row: Row, key: str = "seeds") -> Cell:
    """A whole number, with how many of the row's learners diverged as its aside."""
    return Cell(whole(row[key]), f"{row['diverged']:,} diverged" if row["diverged"] else "")


def estimate(row: Row, name: str, show: Callable[[float], str]) -> Cell:
    """A cell of `row[name]`, with the interval from `name_low` and `name_high` as its aside."""
    value, low, high = (row.get(name + end, math.nan) for end in ("", "_low", "_high"))
    if math.isnan(value):
        return Cell("–")
    known = low < high and show(low) != show(high)
    return Cell(show(value), f"{show(low)} to {show(high)}" if known else "")


def out_of(row: Row, name: str, count: int, total: int) -> Cell:
    """A cell such as "3 of 8", with the share and its interval as its aside."""
    share = estimate(row, name, percent)
    return Cell(f"{count:,} of {total:,}", share.aside and share.spoken)


def format_of(column: Column) -> Callable[[float], str]:
    return percent if column.kind == "share" else points if column.unit == "fraction" else small


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"


def whole(x: float) -> str:
    return f"{x:,.0f}"


def percent(x: float) -> str:
    """A percentage, with enough digits that only 1 gives 100% and only 0 gives 0%."""
    if math.isnan(x):
        return "–"
    digits = next((n for n in (1, 2, 3) if not 0 < x < 1 or 0 < round(100 * x, n) < 100), 4)
    return f"{x:.{digits if 0 < x < 1 else 0}%}"


def time(cap: float, beyond: str = "") -> Callable[[float], str]:
    return lambda x: f"{x:,.0f}" if x <= cap else beyond or f"over {cap:,}"


def signed(x: float, digits: int = 0) -> str:
    return f"{x:+,.{digits}f}".replace("-", "−") if round(x, digits) else "0"


def points(x: float) -> str:
    return signed(100 * x, 1) + "%" if math.isfinite(x) else "−∞" if x < 0 else "∞"


def small(x: float) -> str:
    """Three significant digits."""
    text = f"{x:,.0f}" if 999.5 <= abs(x) < 1e12 else f"{x:#.3g}".removesuffix(".")
    return text.replace("-", "−")


def decimal(x: float) -> str:
    return f"{x:z.2f}".replace("-", "−") if math.isfinite(x) else "∞"


def large(x: float) -> str:
    size, letter = next(
        pair for pair in ((1e9, "\xa0G"), (1e6, "\xa0M"), (1e3, "\xa0k"), (0, "")) if x >= pair[0]
    )
    return f"{float(f'{x / (size or 1):.3g}'):,g}{letter}"
