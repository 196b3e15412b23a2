"""How a table and its columns are declared."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Column:
    name: str
    dtype: str  # as pyarrow names it
    meaning: str
    unit: str = ""
    kind: Literal["censored time", "share", "number", "label"] = "number"
    better: Literal["higher", "lower"] | None = None


@dataclass(frozen=True)
class TableSpec:
    """Every table also has the columns `condition` and `seed`."""

    name: str
    meaning: str  # of one row
    columns: tuple[Column, ...]
