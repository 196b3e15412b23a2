"""Rows of inputs, each with a main target and any number of extra ones."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
LARGEST_FILE = 4_000_000_000  # bytes
FAR, HUGE = 64, 1e12  # spreads from 0; and a size whose square single precision still holds


class Head(NamedTuple):
    name: str
    classes: tuple[str, ...] = ()  # none for a number

    @property
    def outputs(self) -> int:
        """The number of output units: one for a number, or for a choice of two classes."""
        return len(self.classes) if len(self.classes) > 2 else 1


class Sizes(NamedTuple):
    """The sizes of a split: a share if below 1, else a number of rows. One may be 0: the rest."""

    train: float = 0
    validation: float = 0.1
    test: float = 0.2


class Units(NamedTuple):
    """A column's own value is its stored one × `unit` + `offset`.

    Nets work in single precision, which would lose the spread of a column that lies far from 0, and
    overflow on huge or tiny numbers. So such a column is moved and scaled first, in double
    precision. Each seed then standardises it as usual, which undoes any effect but on rounding.
    """

    offset: NDArray[np.float64]
    unit: NDArray[np.float64]

    @staticmethod
    def plain(columns: int) -> "Units":
        return Units(np.zeros(columns), np.ones(columns))

    @staticmethod
    def suiting(values: NDArray[np.float64]) -> tuple[float, float]:
        """The offset and the unit for one column. They are 0 and 1 unless it needs others."""
        if not len(known := values[~np.isnan(values)]):
            return 0, 1
        low, middle, high = np.quantile(known[:: 1 + len(known) // 1000], [0.1, 0.5, 0.9])
        spread = high - low or np.ptp(known)
        offset = float(middle) if abs(middle) > FAR * spread > 0 else 0
        largest = max(known.max() - offset, offset - known.min())
        is_extreme = largest > HUGE or 0 < largest < 1 / HUGE
        return offset, 2.0 ** math.frexp(largest)[1] if is_extreme else 1

    @staticmethod
    def stored(values: NDArray[np.float64], offset: Any, unit: Any) -> Floats:
        return np.asarray((values - offset) / unit, np.float32)

    @property
    def are_plain(self) -> bool:
        return not self.offset.any() and bool((self.unit == 1).all())

    def of(self, columns: Any) -> "Units":
        return Units(self.offset[columns], self.unit[columns])


@dataclass(frozen=True, eq=False)
class Dataset:
    x: Floats  # `[row, input]`, with NaN for a missing number
    inputs: tuple[str, ...]
    y: Floats  # `[row, head]`: a number or a class's, with NaN where it is missing
    heads: tuple[Head, ...]  # the main one is first
    scaled: NDArray[np.bool_]  # the inputs that are standardised
    groups: NDArray[np.int32]  # rows of one group stay on one side of a split
    x_units: Units
    y_units: Units
    sizes: Sizes = field(default_factory=Sizes)
    stage: NDArray[np.uint8] | None = None  # of each row
    stages: tuple[str, ...] = ()
    extra_inputs: int = 0  # the last so many inputs are the extra targets
    variables: tuple[frozenset[str], ...] = ()  # that each head depends on, if that is known
    about: tuple[str, ...] = ()  # what was read, and as what
    places: NDArray[np.int64] | None = None  # of each row in its file, from 0
    rows_in_file: int = 0  # with those that were left out
    copies: tuple[str, ...] = ()  # the extra targets that repeat the main one


def identical_rows(x: Floats) -> NDArray[np.int32]:
    """A number for each row, which equal rows share. They are numbered as they first come."""
    odd = np.random.default_rng(0).integers(2**63, size=x.shape[1]).astype(np.uint64) * 2 + 1
    keys = np.empty(len(x), np.uint64)
    for first in range(0, len(x), 8192):
        words = (x[first : first + 8192] + np.float32(0)).view(np.uint32) * odd  # -0 is then 0
        keys[first : first + 8192] = ((words ^ words >> np.uint64(29)) * np.flip(odd)).sum(1)
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts)).astype(np.int32)[which]
