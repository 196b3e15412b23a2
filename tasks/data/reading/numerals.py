"""Numbers as people write them: with thousands separators, decimal commas, currencies and units."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

SPACE = r"[ \x{a0}\x{202f}\x{2009}]"
GAP = rf"(?:{SPACE}|['’])"
LEAD = r"[1-9]\d{0,2}"
DIGITS = {  # by the decimal mark
    ".": rf"(?:\d+|{LEAD}(?:,\d\d\d?)*,\d{{3}}|{LEAD}(?:{GAP}\d{{3}})+)(?:\.\d*)?|\.\d+",
    ",": rf"(?:\d+|{LEAD}(?:(?:{GAP}|\.)\d{{3}})+)(?:,\d*)?|,\d+",
}
CURRENCY = r"[A-Z]{0,2}\p{Sc}|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL)"
UNIT = r"[\p{L}\p{Sc}%‰°][\p{L}/²³]{0,7}"
BOUND = rf"(?:{CURRENCY})?-?\d[\d.,]*(?: ?{UNIT})?"
BAND = (
    rf"(?i)^(?:(?:[<>]=?|[≤≥]|under|over|below|above|up to|(?:less|more) than) ?{BOUND}"
    rf"|{BOUND} ?(?:\+|(?:or|and) \w+|(?:-|–|—|to) ?{BOUND})(?: ?{UNIT})?)$"
)
ResolveMark = Callable[[str], str | None]


def number_pattern(decimal: str = ".,", unit: str = UNIT) -> str:
    """The pattern of a whole cell that is a number, with either of these decimal marks."""
    digits = "|".join(DIGITS[mark] for mark in decimal)
    return (
        rf"^(?P<sign>[-+−–(]?){SPACE}?(?P<currency>{CURRENCY}|){SPACE}*(?P<late_sign>[-−(]?)"
        rf"(?P<digits>{digits})(?P<exponent>[eE][+-]?\d+|){SPACE}?(?P<unit>{unit}|)(?P<end>[-)]?)$"
    )


def matches(text: Any, pattern: str) -> NDArray[np.bool_]:
    if isinstance(text, pa.ChunkedArray):  # the pattern would be compiled for each chunk
        text = text.cast(pa.large_string()).combine_chunks()
    found = pc.match_substring_regex(text, pattern).fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False))


def stray_cell_error(cells: Any, strays: NDArray[np.bool_], kind: str) -> ValueError:
    return ValueError(
        f"looks like {kind}, but has {cells[int(strays.argmax())].as_py()[:40]!r}. Mend that, "
        "put it in task.missing, or list the column in task.categories"
    )


def possible_marks(cells: Any) -> str:
    """The decimal marks under which all these cells are numbers."""
    return "".join(mark for mark in DIGITS if _fits_mark(cells, mark).all())


def _fits_mark(cells: Any, decimal: str) -> NDArray[np.bool_]:
    """Looser than `number_pattern` about what surrounds the digits, and far quicker to compile."""
    return matches(cells, rf"^[^\d.,]{{0,6}}(?:{DIGITS[decimal]})(?:[eE][+-]?\d+)?[^\d.,]*$")


def parse_numbers(
    cells: Any, decimal: str | None, resolve_mark: ResolveMark
) -> tuple[NDArray[np.float64], str]:
    """The values of cells that each match `number_pattern()`, and their common unit or currency.

    If every cell fits both decimal marks, `resolve_mark` is given the mark that they hold, and
    returns the decimal mark, or None if it cannot tell. Raises ValueError.
    """
    decimal = _decimal_mark(cells, decimal, resolve_mark)
    if matches(cells, r"^[+-]?[\d.,]+$").all():  # taking the cells apart is slow
        return _values(cells, decimal), ""
    parts = pc.extract_regex(cells, number_pattern(decimal))
    units = pc.binary_join_element_wise(parts.field("currency"), parts.field("unit"), "")
    named = [unit for unit in pc.unique(units).to_pylist() if unit]
    bare = matches(units, "^$")
    values = _values(parts.field("digits"), decimal, parts.field("exponent"))
    is_money = matches(units, f"^(?:{CURRENCY})$").any()
    if len(named) > 1 or (named and not is_money and values[bare].any()):
        odd = units.index(named[1] if named[1:] else "").as_py()
        first, other = cells[units.index(named[0]).as_py()].as_py(), cells[odd].as_py()
        raise ValueError(
            f"looks like numbers, but has {first[:40]!r} beside {other[:40]!r}. Give them one "
            "unit, or list the column in task.categories"
        )
    signs = pc.binary_join_element_wise(*map(parts.field, ("sign", "late_sign", "end")), "")
    values = np.where(matches(signs, "[-−–(]"), -values, values)
    return (values / 100, "") if named == ["%"] else (values, "".join(named))


def _decimal_mark(cells: Any, decimal: str | None, resolve_mark: ResolveMark) -> str:
    possible = possible_marks(cells)
    if not possible or (decimal and decimal not in possible):
        odd = [cells.filter(~_fits_mark(cells, mark))[0].as_py() for mark in decimal or ".,"]
        clash = f'task.decimal is "{decimal}"' if decimal else f"also {odd[-1]!r}"
        raise ValueError(f"has {odd[0]!r}, but {clash}. Give all its numbers one decimal mark")
    marked = cells.filter(matches(cells, "[.,]")) if len(possible) > 1 else []
    if decimal or not len(marked):
        return decimal or possible[0]
    example = marked[0].as_py()
    if resolved := resolve_mark("." if "." in example else ","):
        return resolved
    raise ValueError(
        f'has {example!r}, whose mark could be for decimals or thousands. Set task.decimal to "." '
        'or ","'
    )


def _values(digits: Any, decimal: str, exponent: Any = "") -> NDArray[np.float64]:
    digits = pc.replace_substring_regex(digits, rf"[^\d{decimal}-]", "")
    digits = pc.binary_join_element_wise(pc.replace_substring(digits, ",", "."), exponent, "")
    return np.asarray(digits.cast(pa.float64()).to_numpy(zero_copy_only=False))
