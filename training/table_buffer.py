"""Rows of the run folder's tables, collected as a block trains."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = dict[str, NDArray[Any]]


class TableBuffer:
    def __init__(self) -> None:
        self._parts: dict[str, list[Mapping[str, Any]]] = defaultdict(list)

    def add(self, table: str, columns: Mapping[str, Any]) -> None:
        """Appends rows. A column may be a scalar, if it is in every call for this table."""
        self._parts[table].append(columns)

    def take(self, only: str = "") -> dict[str, Table]:
        """Removes and gives the rows so far. If `only` names a table, the others are dropped."""
        tables = {k: joined(parts) for k, parts in self._parts.items() if only in ("", k)}
        self._parts.clear()
        return tables


def joined(parts: Sequence[Mapping[str, Any]]) -> Table:
    """One table, or one population, from several."""
    lengths, table = [len(part["seed"]) for part in parts], {}
    for key, first in parts[0].items():
        column = [part[key] for part in parts]
        if not isinstance(first, np.ndarray):
            table[key] = np.repeat(column, lengths)
        else:
            join = np.ma.concatenate if np.ma.isMaskedArray(first) else np.concatenate
            table[key] = join(column)
    return table


def flat_table(**columns: Any) -> Table:
    """A table from columns that broadcast together, with a row for each element."""
    return dict(zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True))
