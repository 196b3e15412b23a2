"""Turns a sheet's columns into inputs and targets."""

import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.data.columns import as_categories, as_numbers, as_symbols, looks_like_symbols
from slotlab.tasks.data.dataset import Head
from slotlab.tasks.data.sheets import Sheet

Column = str | int
MOST_CATEGORIES, MOST_CLASSES, MOST_STAGES, MOST_NUMBERS = 256, 127, 64, 500_000_000
FEW_VALUES = 20  # a target of whole numbers with no more is classes


class Reader:
    """It keeps a note of each column's kind. Rows with no main target are left out."""

    def __init__(self, sheet: Sheet, decimal: str | None) -> None:
        self.names, self.columns, self.notes = sheet
        self.decimal, self.read = decimal, len(self.columns[0])
        self.kinds: dict[int, str] = {}
        self.found: dict[str, list[str]] = {}
        if self.read < 3:
            raise ValueError(f"it has {self.read} rows of data")

    def find(self, wanted: Sequence[Column]) -> list[int]:
        return list(map(self._position, wanted))

    def targets(self, positions: list[int]) -> tuple[tuple[Head, ...], NDArray[np.float32]]:
        heads, columns = zip(*map(self._target, positions), strict=True)
        y = np.stack(columns, 1).astype(np.float32)
        if not (known := ~np.isnan(y[:, 0])).all():
            self.notes.append(f"{(~known).sum():,} with no target were left out")
            self.columns = [column.filter(known) for column in self.columns]
        return heads, y[known]

    def inputs(
        self, positions: list[int], target: NDArray[np.float32]
    ) -> tuple[NDArray[np.float32], tuple[str, ...], NDArray[np.bool_]]:
        """A number is one input, and a category or a symbol has one for each of its values."""
        parts = [self._input(k, target) for k in positions]
        names = tuple(name for _, own in parts for name in own)
        if len(names) * len(target) > MOST_NUMBERS:
            raise ValueError(
                f"rows × inputs is {len(names) * len(target):,}, and the limit is {MOST_NUMBERS:,}"
            )
        x, scaled, at = (
            np.zeros((len(target), len(names)), np.float32),
            np.zeros(len(names), bool),
            0,
        )
        for values, own in parts:
            if values.dtype == np.float32:
                x[:, at], scaled[at] = values, True
            else:
                row, place = np.nonzero(values >= 0)
                x[row, at + place * (len(own) // values.shape[1]) + values[row, place]] = 1
            at += len(own)
        return x, names, scaled

    def labels(self, k: int, role: str) -> tuple[NDArray[np.int32], tuple[str, ...]]:
        codes, names = as_categories(self.names[k], self.columns[k], k in self.kinds)
        if (codes < 0).any():
            raise ValueError(f"the {role} column {self.names[k]!r} has empty cells")
        self._note(k, f"{role}, with {len(names):,} values")
        return codes, names

    def stages(self, k: int) -> tuple[NDArray[np.uint8], tuple[str, ...]]:
        """In the order in which they first come."""
        codes, names = self.labels(k, "stage")
        if not 1 < len(names) <= MOST_STAGES:
            raise ValueError(
                f"stage_by has {len(names):,} values, and needs from 2 to {MOST_STAGES}"
            )
        order = np.argsort(np.unique(codes, return_index=True)[1])
        return np.argsort(order).astype(np.uint8)[codes], tuple(names[own] for own in order)

    def _target(self, k: int) -> tuple[Head, NDArray[Any]]:
        name, values = self.names[k], self._numbers(k)
        if values is None:
            codes, classes = as_categories(name, self.columns[k], k in self.kinds)
            values = np.where(codes < 0, np.nan, codes)
        else:
            distinct = np.unique(values[~np.isnan(values)])
            if len(distinct) > 1 and (
                k in self.kinds or len(distinct) > FEW_VALUES or (distinct % 1).any()
            ):
                self._note(k, "target, a number" + _missing(np.isnan(values)))
                return Head(name), values
            classes = tuple(f"{value:.0f}" for value in distinct)
            values = np.where(np.isnan(values), np.nan, distinct.searchsorted(values))
        if not 1 < len(classes) <= MOST_CLASSES:
            raise ValueError(
                f"the target {name!r} has {len(classes):,} classes, "
                f"and needs from 2 to {MOST_CLASSES}"
            )
        self._note(k, f"target, of {len(classes)} classes" + _missing(np.isnan(values)))
        return Head(name, classes), values

    def _input(self, k: int, target: NDArray[np.float32]) -> tuple[NDArray[Any], list[str]]:
        name, column = self.names[k], self.columns[k]
        if (values := self._numbers(k)) is not None:
            self._refuse_copy(k, values.astype(np.float32), target)
            self._note(k, "numbers" + _missing(np.isnan(values)))
            # Single precision would lose the spread of large numbers, such as times.
            far = np.nanmin(np.r_[np.abs(values), 1e31]) > 1e4 * np.ptp(
                np.nan_to_num(values, nan=values[0])
            )
            return (values - far * np.nan_to_num(values[0])).astype(np.float32), [name]
        if self.kinds.get(k) != "symbols":
            codes, names = as_categories(name, column, k in self.kinds)
            many = len(names) > min(MOST_CATEGORIES, max(FEW_VALUES, len(codes) // 2))
            if not many or (k in self.kinds and len(names) <= 16 * MOST_CATEGORIES):
                self._refuse_copy(k, codes, target)
                self._note(k, f"{len(names)} categories" + _missing(codes < 0))
                return codes[:, None], [f"{name}={own}" for own in names]
            if not looks_like_symbols(names):
                raise ValueError(
                    f"the column {name!r} has {len(names):,} different texts, such as "
                    f"{names[0][:30]!r}. Leave it out of task.inputs, or list it in task.symbols "
                    "or task.categories"
                )
        letters, alphabet = as_symbols(name, column)
        self._note(k, f"{letters.shape[1]} symbols from {''.join(alphabet)}")
        places = range(1, letters.shape[1] + 1)
        return letters, [f"{name}[{place}]={own}" for place in places for own in alphabet]

    def _numbers(self, k: int) -> NDArray[np.float64] | None:
        if self.kinds.get(k, "numbers") != "numbers":
            return None
        return as_numbers(self.names[k], self.columns[k], self.decimal, k in self.kinds)

    def _refuse_copy(self, k: int, values: NDArray[Any], target: NDArray[np.float32]) -> None:
        if len(target) >= 30 and np.array_equal(values, target):
            raise ValueError(
                f"the input {self.names[k]!r} is a copy of the target. Leave it out of task.inputs"
            )

    def _note(self, k: int, kind: str) -> None:
        self.found.setdefault(kind, []).append(self.names[k] or f"column {k}")

    def _position(self, wanted: Column) -> int:
        if isinstance(wanted, int):
            if not -len(self.names) <= wanted < len(self.names):
                raise ValueError(
                    f"there is no column {wanted}: they run from 0 to {len(self.names) - 1}"
                )
            return wanted % len(self.names)
        found = [k for k, name in enumerate(self.names) if name == wanted.strip()]
        found = found or [
            k for k, name in enumerate(self.names) if name.casefold() == wanted.strip().casefold()
        ]
        if found[1:]:
            raise ValueError(
                f"the columns {found[0]} and {found[1]} are both {wanted!r}. Give a position"
            )
        if not found:
            nearest = difflib.get_close_matches(wanted, self.names, n=1, cutoff=0)[0]
            listed = ", ".join(self.names[:40]) + ", ..." * (len(self.names) > 40)
            raise ValueError(
                f"there is no column {wanted!r}. The nearest is {nearest!r}. "
                f"Its header has: {listed}"
            )
        return found[0]


def _missing(flags: NDArray[np.bool_]) -> str:
    return f", {flags.sum():,} missing" * bool(flags.any())
