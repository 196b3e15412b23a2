"""Parquet schemas, made from the tables' declarations."""

from collections.abc import Iterable

import pyarrow as pa

from slotlab.training.tables import TABLES
from slotlab.training.tables.schema import TableSpec

# The built-in tables that every block of seeds writes.
COLUMNS = {name: spec.columns for name, spec in TABLES.items() if spec.source == "training"}


def schema(table: TableSpec | str, present: Iterable[str] = ()) -> pa.Schema:
    """The columns that a table always has, then any others in `present`. A name is a built-in's."""
    spec = TABLES[table] if isinstance(table, str) else table
    types = {"condition": "string", "seed": "int64"}
    types |= {column.name: column.dtype for column in spec.columns if column.always}
    types |= {name: spec.column(name).dtype for name in present if name not in types}
    return pa.schema(types.items())
