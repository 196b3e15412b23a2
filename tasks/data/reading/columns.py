"""Infers each column's type. Where that is ambiguous, the error names the setting to use.

Each ValueError here is the end of a sentence that begins with the column's name.
"""

import functools
import re
import unicodedata
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slotlab.tasks.data.reading.dates import DateOrder, from_temporal, parse_dates
from slotlab.tasks.data.reading.missing import Markers
from slotlab.tasks.data.reading.numerals import (
    BAND,
    matches,
    number_pattern,
    parse_numbers,
    possible_marks,
    stray_cell_error,
)
from slotlab.tasks.data.reading.sheets import Sheet

SAMPLE = 1000  # cells that are tried before a whole column is read
FEW_VALUES = 20
MOST_LISTED = 4096  # categories in a column that task.categories lists
LARGEST_NUMBER = 1e100
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")  # a point that could also separate thousands


class Numbers(NamedTuple):
    values: NDArray[np.float64]  # NaN where it is missing
    kind: str = "numbers"  # or a more exact description, such as "dates, in days"


class Categories(NamedTuple):
    codes: NDArray[np.int32]  # -1 where it is missing
    names: tuple[str, ...]


@dataclass
class Parser:
    """Reads the columns of one sheet, by a study's settings."""

    sheet: Sheet
    decimal: str | None = None
    date_order: DateOrder | None = None
    markers: Markers = Markers()  # noqa: RUF009

    def numbers(self, column: Any, declared: bool = False) -> Numbers | None:
        """The column as numbers, or None if it is text and not `declared` to be numbers."""
        if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
            raise ValueError(f"holds {column.type}. List it in task.exclude")
        if pa.types.is_dictionary(column.type) and not declared:
            return None
        if pa.types.is_temporal(column.type):
            return Numbers(*from_temporal(column))
        if (found := self._parsed(column, declared)) is None:
            return None
        values = self.markers.with_nans(found.values)
        if (np.abs(values) > LARGEST_NUMBER).any():
            raise ValueError(
                f"has a number that is infinite, or beyond {LARGEST_NUMBER:g}. Mend it, or put it "
                'in task.missing, as in ["inf"]'
            )
        return Numbers(values, found.kind)

    def categories(self, column: Any, declared: bool, is_target: bool = False) -> Categories:
        """The column as categories. Unless `declared`, near-duplicate names are refused."""
        codes, cells = as_categories(column)
        if len(cells) > MOST_LISTED:
            return Categories(codes, cells)
        markers = self.markers.markers_in(cells, is_target)
        tidy = [unicodedata.normalize("NFC", cell).replace("\xa0", " ") for cell in cells]
        names = sorted({name for name in tidy if name not in markers})
        if not declared and len(folded := {_folded(name): name for name in names}) < len(names):
            name = next(name for name in names if folded[_folded(name)] != name)
            raise ValueError(
                f"has both {name!r} and {folded[_folded(name)]!r}. Make them alike or, if they "
                "differ, list the column in task.categories"
            )
        places = {name: k for k, name in enumerate(names)}
        recoded = np.array([*(places.get(name, -1) for name in tidy), -1], np.int32)
        return Categories(recoded[codes], tuple(names))

    def _parsed(self, column: Any, declared: bool) -> Numbers | None:
        if is_numeric(column):
            return Numbers(as_floats(column))
        text = as_text(column)
        if (values := self._plain_numbers(text)) is not None:
            return Numbers(values)
        text = self.markers.with_nulls(text)
        if (values := self._plain_numbers(text)) is not None:
            is_all_words = np.isnan(values).all() and not declared
            return None if is_all_words else Numbers(values)
        encoded = text.combine_chunks().dictionary_encode()
        cells, codes = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
        found = parse_dates(cells, self.date_order)
        found = found or self._formatted_numbers(cells, codes, declared)
        return found and Numbers(np.append(found[0], np.nan)[codes], found[1])

    def _plain_numbers(self, text: Any) -> NDArray[np.float64] | None:
        """The fast path, for numbers with no formatting. None if any cell needs more."""
        sample = text[: 8 * SAMPLE].drop_null()[:SAMPLE]
        try:
            sample.cast(pa.float64())  # a sample first, since a failed cast pays for every cell
            values = as_floats(text)
        except pa.ArrowInvalid:
            return None
        if self.decimal == ".":
            return values
        first_cells = (cell for cell in sample[:20].to_pylist() if "." in cell)
        has_decimals = any(not THOUSANDS.fullmatch(cell) for cell in first_cells)
        if not self.decimal and (has_decimals or self._resolve_mark(".") == "."):
            return values
        return None if matches(text, r"\.").any() else values

    def _formatted_numbers(
        self, cells: Any, codes: NDArray[np.int32], declared: bool
    ) -> tuple[NDArray[np.float64], str] | None:
        """Numbers with separators or units. `cells` are the distinct ones; `codes` index them."""
        is_number = matches(cells, number_pattern())
        is_bare = matches(cells, number_pattern(unit="%"))
        many = is_number.sum() > FEW_VALUES and is_number.mean() > 0.5
        if not (declared or many or is_bare[codes[codes >= 0]].mean() >= 0.5):
            if not is_number.all():
                return None
            units = pc.extract_regex(cells, number_pattern()).field("unit")
            if len(pc.unique(units)) > 1:
                return None  # such as 1st and 2nd, or 3a and 3b
        if is_number.all():
            values, unit = parse_numbers(cells, self.decimal, self._resolve_mark)
            return values, f"numbers, in {unit}" if unit else "numbers"
        has_fractions = matches(cells.filter(is_number), r"[.,]\d\d?$").any()
        if not (declared or many or has_fractions) and matches(cells, BAND).any():
            return None  # bands such as 20-29, beside a few plain values
        raise stray_cell_error(cells, ~is_number, "numbers")

    def _resolve_mark(self, mark: str) -> str | None:
        """The decimal mark of a column such as 1.234, which holds `mark` and could have either."""
        if self._unambiguous_marks:
            return self._unambiguous_marks[0] if len(self._unambiguous_marks) == 1 else None
        return "." if mark == "." and self.sheet.separator != ";" else None

    @functools.cached_property
    def _unambiguous_marks(self) -> list[str]:
        """The decimal marks that the file's separator and its other columns leave no doubt of."""
        marks = {"."} if self.sheet.separator == "," else set()
        for column in self.sheet.columns:
            if column.type in (pa.string(), pa.large_string()):
                cells = self.markers.with_nulls(as_text(column[:SAMPLE]))
                marks.add(possible_marks(cells.drop_null()))
        return sorted(marks & {".", ","})


def is_numeric(column: Any) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(is_kind(column.type) for is_kind in kinds)


def as_floats(column: Any) -> NDArray[np.float64]:
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())


def as_text(column: Any) -> Any:
    return pc.utf8_trim_whitespace(column.cast(pa.string()))


def as_categories(column: Any) -> Categories:
    """One category per distinct cell. They are sorted, so the row order does not matter."""
    text = as_text(column)
    names = pc.unique(text).drop_null().sort()
    return Categories(pc.index_in(text, names).fill_null(-1).to_numpy(), tuple(names.to_pylist()))


def as_symbols(column: Any) -> tuple[NDArray[np.int32], tuple[str, ...]]:
    """Strings of one length, as `[row, place]` numbers, and their alphabet."""
    text = pc.utf8_upper(as_text(column))
    lengths = pc.unique(pc.utf8_length(text)).to_pylist()
    if len(lengths) > 1 or None in lengths:
        raise ValueError("has strings of several lengths. Pad them, or list it in task.exclude")
    points = np.frombuffer("".join(text.to_pylist()).encode("utf-32-le"), np.uint32)
    alphabet = np.flatnonzero(np.bincount(points))
    codes = alphabet.searchsorted(points).astype(np.int32).reshape(len(text), -1)
    return codes, tuple(map(chr, alphabet))


def looks_like_symbols(names: tuple[str, ...]) -> bool:
    """Many different strings of letters, all equally long, as in DNA."""
    return len(set(map(len, names))) == 1 and len(names[0]) >= 8 and all(map(str.isalpha, names))


def _folded(text: str) -> str:
    """The text without likely typos: letter case, Unicode form and a final full stop."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")
