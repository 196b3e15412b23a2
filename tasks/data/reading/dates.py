"""Dates as days since 1970, and times of day and durations as hours."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slotlab.tasks.data.reading.numerals import matches, stray_cell_error

DateOrder = Literal["dmy", "mdy", "ymd"]
Floats = NDArray[np.float64]
DATES, TIMES = "dates, in days", "times, in hours"
TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
CLOCK = r"(?:,?[T ]+\d\d?:\d\d.*)?"
YEAR_FIRST = rf"^\d{{4}}[-/.]\d\d?[-/.]\d\d?{CLOCK}$"
YEAR_AND_MONTH = r"^(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])$"
NUMERIC = rf"^\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{{4}}){CLOCK}$"
WITH_MONTH_NAME = (
    rf"(?i)^(?:[a-z]+,? )?(?:(?:{DAY}[- /]?{MONTH}|{MONTH} {DAY}),?[- /]?(?:\d\d)?\d\d"
    rf"|{MONTH}[- ]\d{{4}}){CLOCK}$"
)
TIME = (
    r"(?i)^(?:(?P<days>\d+) days?,? )?-?(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?:(?P<half>[ap])\.?m\.?)?$"
)
CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
LONGEST_SPAN = 60 * 365  # days, past which years of two digits are taken to be in two centuries


def from_temporal(column: Any) -> tuple[Floats, str]:
    """The values of a column that has one of Arrow's temporal types, and what they are."""
    is_date = pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    ticks = column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64())
    seconds = ticks.cast(pa.float64(), safe=False).to_numpy() / TICKS_A_SECOND[column.type.unit]
    return (seconds / 86_400, DATES) if is_date else (seconds / 3600, TIMES)


def parse_dates(cells: Any, order: DateOrder | None) -> tuple[Floats, str] | None:
    """Distinct cells as days or hours, and which of the two. None if most are neither."""

    def mostly(pattern: str) -> bool:
        return bool(matches(cells[:1000], pattern).mean() > 0.5)

    if mostly(TIME):
        return _hours(cells), TIMES
    if mostly(YEAR_FIRST) or matches(cells, YEAR_AND_MONTH).all():
        days = np.where(matches(cells, r"^\d{4}\D"), _days(cells, "ISO8601"), np.nan)
    elif mostly(NUMERIC):
        days = _numeric_dates(cells, order)
    elif mostly(WITH_MONTH_NAME):
        named = pc.if_else(matches(cells, WITH_MONTH_NAME), cells, None)
        days = _days(named, "mixed", year_first=order == "ymd")
    else:
        return None
    if np.isnan(days).any():
        raise stray_cell_error(cells, np.isnan(days), "dates")
    if np.ptp(days) > LONGEST_SPAN and not matches(cells, r"\d{4}").all():
        raise ValueError("has years of two digits, whose century is in doubt. Write them in full")
    return days, DATES


def _numeric_dates(cells: Any, order: DateOrder | None) -> Floats:
    """Dates such as 01/02/2024, in the one order of day, month and year that suits them all."""
    tidy = pc.replace_substring_regex(cells, r"^(\d+)[-/.](\d+)[-/.](\d+),?", r"\1/\2/\3")
    year = "%Y" if matches(tidy, r"^\d+/\d+/\d{4}").any() else "%y"
    formats = {"dmy": f"%d/%m/{year}", "mdy": f"%m/%d/{year}"}
    if year == "%y" or order == "ymd":
        formats["ymd"] = "%y/%m/%d"
    elif not order and matches(cells, r"^\d+\.").all():  # with points, the day always comes first
        order = "dmy"
    readings: list[Floats] = []
    for date in [formats[order]] if order else formats.values():
        days = np.full(len(cells), np.nan)
        for clock in CLOCK_FORMATS:
            left = np.isnan(days)
            days[left] = _days(tidy.filter(left), date + clock)
        readings.append(days)
    best, *others = sorted(readings, key=lambda days: np.isnan(days).sum())
    for other in others:
        if not np.isnan(other).any() and (other != best).any():
            raise ValueError(
                f"has dates such as {cells[int((other != best).argmax())].as_py()!r}, whose order "
                'is in doubt. Set task.date_order to "dmy", "mdy" or "ymd"'
            )
    return best


def _days(cells: Any, layout: str, year_first: bool = False) -> Floats:
    """NaN where a cell does not suit the layout. A time with no zone is taken as UTC."""
    import pandas as pd  # it is slow to import

    text = pd.Series(cells.to_pylist(), dtype=object)
    moments = pd.to_datetime(text, format=layout, yearfirst=year_first, utc=True, errors="coerce")
    return from_temporal(pa.chunked_array([pa.array(moments)]))[0]


def _hours(cells: Any) -> Floats:
    if (strays := ~matches(cells, TIME)).any():
        raise stray_cell_error(cells, strays, "times")
    parts = pc.extract_regex(cells, TIME)
    days, hours, minutes, seconds = (
        pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.float64()).to_numpy()
        for name in ("days", "hours", "minutes", "seconds")
    )
    if (hours[matches(parts.field("seconds"), "^$")] > 24).any() and seconds.any():
        raise ValueError("mixes times of two parts and of three. Write them all as h:mm:ss")
    has_am_pm, afternoon = (matches(parts.field("half"), half) for half in (".", "[pP]"))
    hours = np.where(has_am_pm, hours % 12 + 12 * afternoon, hours) + minutes / 60 + seconds / 3600
    return np.asarray(np.where(matches(cells, "^-"), -hours, hours + 24 * days))
