"""What kind of thing a column holds. Where that is in doubt, the message names the setting."""

import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slotlab.tasks.data.sheets import MISSING, NUMBER

SAMPLE = 1000  # cells that are tried first
THOUSANDS = r"^[+-]?([1-9]\d{0,2}(MARK\d{3})+|\d+)$"


class Categories(NamedTuple):
    codes: NDArray[np.int32]  # -1 where it is missing
    names: tuple[str, ...]


def as_numbers(
    name: str, column: Any, decimal: str | None, sure: bool
) -> NDArray[np.float64] | None:
    """None if it holds text, unless it is `sure` to hold numbers. NaN is missing."""
    if pa.types.is_dictionary(column.type) and not sure:
        return None
    if (
        pa.types.is_integer(column.type)
        or pa.types.is_floating(column.type)
        or pa.types.is_decimal(column.type)
    ):
        return _finite(name, column.cast(pa.float64(), safe=False))
    if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
        raise ValueError(f"the column {name!r} holds {column.type}. Leave it out of task.inputs")
    text = _text(column)
    if decimal != ",":
        try:
            text.drop_null()[:SAMPLE].cast(pa.float64())  # a failure costs as much as each cell
            return _finite(name, text.cast(pa.float64()))
        except pa.ArrowInvalid:
            pass
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text)
    if not sure and _share(text[:SAMPLE], r"\d") < 0.5:
        return None
    if _share(text, f"^{NUMBER}$") < 1:
        if not sure and _share(text, r"^[^\p{L}]*\d[^\p{L}]*$") < 0.5:
            return None
        stray = text.filter(pc.invert(pc.match_substring_regex(text, f"^{NUMBER}$")))[0].as_py()
        raise ValueError(
            f"the column {name!r} looks like numbers, but has {stray[:40]!r}. Mend that, or list "
            "the column in task.categories"
        )
    commas, points = (_share(text, mark) > 0 for mark in (",", r"\."))
    if (commas and (points or decimal == ".")) or (points and decimal == ","):
        raise ValueError(f"the column {name!r} has a mark for thousands, or two decimal marks")
    if commas and not decimal and _share(text, THOUSANDS.replace("MARK", ",")) == 1:
        raise ValueError(
            f"the commas in the column {name!r} could mark decimals or thousands. Set "
            'task.decimal = ",", or save it with no mark for thousands'
        )
    return _finite(name, pc.replace_substring(text, ",", ".").cast(pa.float64()))


def as_categories(name: str, column: Any, sure: bool) -> Categories:
    """In sorted order, so that the order of the rows does not matter."""
    text = _text(column)
    names = sorted(pc.unique(text).drop_null().to_pylist())
    if not sure and len(folded := {_folded(own): own for own in names}) < len(names):
        own = next(own for own in names if folded[_folded(own)] != own)
        raise ValueError(
            f"the column {name!r} has both {own!r} and {folded[_folded(own)]!r}. Make them "
            "alike or, if they differ, list the column in task.categories"
        )
    codes = pc.index_in(text, pa.array(names, pa.string())).fill_null(-1)
    return Categories(codes.to_numpy(), tuple(names))


def as_symbols(name: str, column: Any) -> tuple[NDArray[np.int32], tuple[str, ...]]:
    """Strings of one length, as `[row, place]` numbers, and their alphabet."""
    text = pc.utf8_upper(_text(column))
    lengths = pc.unique(pc.utf8_length(text)).to_pylist()
    if len(lengths) > 1 or None in lengths:
        raise ValueError(f"the strings in the column {name!r} are not all of one length")
    points = np.frombuffer("".join(text.to_pylist()).encode("utf-32-le"), np.uint32)
    alphabet = np.flatnonzero(np.bincount(points))
    codes = alphabet.searchsorted(points).astype(np.int32).reshape(len(text), -1)
    return codes, tuple(map(chr, alphabet))


def looks_like_symbols(names: tuple[str, ...]) -> bool:
    """Many different strings of letters, all equally long, as in DNA."""
    return len(set(map(len, names))) == 1 and len(names[0]) >= 8 and all(map(str.isalpha, names))


def _folded(text: str) -> str:
    """Without the differences that are usually slips."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def _text(column: Any) -> Any:
    if column.type == pa.string():
        return column
    return pc.utf8_trim_whitespace(column.cast(pa.string()))


def _share(text: Any, pattern: str) -> float:
    return float(pc.mean(pc.match_substring_regex(text, pattern)).as_py() or 0)


def _finite(name: str, column: Any) -> NDArray[np.float64]:
    values: NDArray[np.float64] = column.to_numpy()
    if (np.abs(values) > 1e30).any():
        raise ValueError(f"the column {name!r} has a number that is infinite, or beyond 1e30")
    return values
