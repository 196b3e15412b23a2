"""Detects target leakage: a column that is a copy of a target, in other codes or units."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.data.reading.columns import FEW_VALUES, SAMPLE, Categories, Numbers

FALSE_ALARM_RATE = 1e-4  # the probability that any unrelated column is taken for a copy
NEIGHBOURS = 5  # on each side of a boundary between bins
Floats = NDArray[np.float64]


class Copy(NamedTuple):
    of_class: int | None = None  # the one class that it marks, if it is only a dummy variable


def as_copy(column: Numbers | Categories, target: Floats, classes: int, among: int) -> Copy | None:
    """How the column repeats the target, if it does so too exactly for chance.

    `classes` is 0 for a numeric target, and `among` is the number of columns that are tried.
    Rows in which either is missing do not count.
    """
    if isinstance(column, Numbers):
        found = _compared(column.values, False, target, classes, among)
        if found or classes:
            return found
        # A copy's missing cells may have been filled in, with 0 or the mean.
        values, counts = np.unique(column.values[:SAMPLE], return_counts=True, equal_nan=False)
        if counts.max() < 2 or len(values) <= FEW_VALUES:
            return None
        unfilled = np.where(column.values == values[counts.argmax()], np.nan, column.values)
        return _compared(unfilled, False, target, classes, among)
    # Categories show the net which cells are missing, so that may be the code for a class.
    found = _compared(column.codes, True, target, classes, among)
    if found or (column.codes >= 0).all():
        return found
    return _compared(np.where(column.codes < 0, np.nan, column.codes), True, target, classes, among)


def _compared(x: NDArray[Any], nominal: bool, y: Floats, classes: int, among: int) -> Copy | None:
    """`nominal` is whether `x` holds codes of categories, which have no order."""
    for stride in dict.fromkeys([max(1, len(x) // SAMPLE), 1]):  # a sample rules out most columns
        known = ~(np.isnan(x[::stride]) | np.isnan(y[::stride]))
        values, target = x[::stride][known].astype(float), y[::stride][known]
        if nominal and not classes:
            codes = np.unique(values, return_inverse=True)[1]
            values = (np.bincount(codes, target) / np.bincount(codes))[codes]
        if not (_follows_classes if classes else _is_monotone)(values, target):
            return None
    levels = np.unique(values)
    relabellings = math.lgamma(len(levels) + 1) if nominal or classes else 0
    bound = math.log(FALSE_ALARM_RATE / among)
    if len(levels) < 2 or _log_chance(values, target) + relabellings > bound:
        return None
    if classes:
        present, firsts = np.unique(target, return_index=True)
        _, which, sharing = np.unique(values[firsts], return_index=True, return_counts=True)
        if len(levels) == len(present):
            return Copy()
        is_dummy = len(levels) == 2 and sharing.min() == 1
        return Copy(int(present[which[sharing.argmin()]])) if is_dummy else None
    is_coarse = len(levels) <= FEW_VALUES and len(np.unique(target)) > len(levels)
    return None if is_coarse and not _bins_the_target(values, target) else Copy()


def _follows_classes(values: Floats, target: Floats) -> bool:
    """Whether all the rows of a class have one value."""
    of_class = np.zeros(int(target.max(initial=0)) + 1)
    of_class[target.astype(int)] = values
    return bool((of_class[target.astype(int)] == values).all())


def _is_monotone(values: Floats, target: Floats) -> bool:
    """Whether the values never fall, or never rise, as the target rises."""
    return any(
        (np.diff(signed[np.lexsort((signed, target))]) >= 0).all() for signed in (values, -values)
    )


def _bins_the_target(values: Floats, target: Floats) -> bool:
    """Whether a column's few levels are bins of the target, not groups that differ for a cause.

    A bin's edge falls among close neighbours, whereas groups have a gap between them.
    """
    order = np.argsort(target, kind="stable")
    if len(order) <= 4 * NEIGHBOURS:
        return False
    spans = target[order][2 * NEIGHBOURS :] - target[order][: -2 * NEIGHBOURS]
    edges = (np.flatnonzero(np.diff(values[order])) - NEIGHBOURS).clip(0, len(spans) - 1)
    return bool(spans[edges].min() <= 2 * np.median(spans))


def _log_chance(values: Floats, target: Floats) -> float:
    """The log probability of this contingency table under random pairing (Fisher's exact test)."""

    def log_orders(labels: NDArray[Any]) -> float:
        counts = np.unique(labels, return_counts=True)[1]
        return sum(math.lgamma(count + 1) for count in counts[counts > 1].tolist())

    pairs = log_orders(values + 1j * target)
    return log_orders(values) + log_orders(target) - pairs - math.lgamma(len(values) + 1)
