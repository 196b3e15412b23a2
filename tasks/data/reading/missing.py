"""The cells that stand for a missing value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!")
DASHES = ("-", "--", "–", "—", ".", "..")
WORDS = ("", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", "?", "missing")
ANYWHERE = (*WORDS, *SPREADSHEET_ERRORS)
AMONG_NUMBERS = (*ANYWHERE, *DASHES, "none", "unknown")
ANSWERS = ({"yes", "no"}, {"y", "n"}, {"true", "false"})
NINES = [sign * (10**digits - 1) for digits in range(2, 9) for sign in (1, -1)]


@dataclass(frozen=True)
class Markers:
    """Markers of a missing value: the usual ones, plus task.missing, less task.not_missing."""

    added: Sequence[str | float] = ()
    denied: Sequence[str | float] = ()

    def with_nulls(self, text: Any, usual: Sequence[str] = AMONG_NUMBERS) -> Any:
        """A column of text, with null in place of each marker."""
        markers = {*usual, *_lowered(self.added)} - _lowered(self.denied)
        is_marker = pc.is_in(pc.utf8_lower(text), pa.array(sorted(markers), pa.string()))
        return pc.if_else(is_marker, None, text)

    def markers_in(self, words: Sequence[str], is_target: bool) -> set[str]:
        """Which of a column's distinct words are markers. Some depend on the other words."""
        usual, settled = set(ANYWHERE), _lowered([*self.added, *self.denied])
        if "+" not in words:
            usual |= set(DASHES)
        others = [word for word in words if word.lower() not in {*usual, *settled, "none"}]
        # "None" is a level beside "Mild" and "Severe", but is Python's beside "cat" and "dog".
        in_other_case = "None" in words and not any(word[:1].isupper() for word in others)
        if in_other_case or _lowered(others) in ANSWERS:
            usual.add("none")
        if "Na" in words:  # sodium
            usual.remove("na")
        are_codes = len(others) > 1 and all(len(word) == 2 and word.isupper() for word in others)
        if are_codes and "NA" in words and "na" not in settled and is_target:
            raise ValueError(
                f"has 'NA' beside codes such as {others[0]!r}. Put \"NA\" in task.missing or, if "
                "it is a class, in task.not_missing"
            )
        markers = (usual | _lowered(self.added)) - _lowered(self.denied)
        return {word for word in words if word.lower() in markers}

    def with_nans(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """The values, with NaN for added markers. An unlisted code such as -999 is refused."""
        if numbers := _numbers(self.added):
            values = np.where(np.isin(values, numbers), np.nan, values)
        for end in (np.fmin.reduce(values), np.fmax.reduce(values)):
            if end in NINES and end not in _numbers(self.denied):
                rest = values[~np.isnan(values) & ~np.isin(values, NINES)]
                if len(rest) and 0 < 3 * np.ptp(rest) < np.abs(rest - end).min():
                    raise ValueError(
                        f"has {end:.0f}, far from its other numbers. Put that in task.missing or, "
                        "if it is a real value, in task.not_missing"
                    )
        return values


def _lowered(cells: Sequence[str | float]) -> set[str]:
    return {cell.strip().lower() if isinstance(cell, str) else f"{cell:.15g}" for cell in cells}


def _numbers(cells: Sequence[str | float]) -> list[float]:
    numbers = []
    for cell in cells:
        try:
            numbers.append(float(cell))
        except ValueError:
            continue
    return numbers
