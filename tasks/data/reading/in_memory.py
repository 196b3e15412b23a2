"""A table that a Python program holds: a data frame, an array, or a pair `(X, y)`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from slotlab.tasks.data.reading.sheets import TARGET_KEY


def as_arrow(data: Any) -> Any:
    """An Arrow table, without a frame's index. An array's columns are named by position."""
    if not (isinstance(data, tuple | list) and len(data) == 2):
        frame, metadata = _as_frame(data), None
    else:
        frame, y = map(_as_frame, data)
        if y.shape != (len(frame), 1):
            raise ValueError(
                f"X has {len(frame):,} rows, so y should be one column as long, but its shape is "
                f"{np.shape(data[1])}. For several targets, give one table and task.extra_targets"
            )
        name = y.columns[0] if isinstance(y.columns[0], str) else "y"
        if name in frame.columns:
            raise ValueError(f"X has a column {name!r}, which is the name of y. Drop or rename it")
        frame = pd.concat([frame, y.set_axis([name], axis=1)], axis=1)
        metadata = {TARGET_KEY: name.encode()}
    columns = [_as_column(values) for _, values in frame.items()]
    return pa.table(columns, names=list(map(str, frame.columns)), metadata=metadata)


def _as_frame(data: Any) -> pd.DataFrame:
    for conversion in ("to_pandas", "toarray"):  # of Arrow and Polars, and of sparse matrices
        if hasattr(type(data), conversion):
            data = getattr(data, conversion)()
    if not isinstance(data, pd.DataFrame | pd.Series | Mapping | list | tuple):
        data = np.asarray(data)
        if data.ndim not in (1, 2):
            shape = f"has {data.ndim} axes" if data.ndim else f"is a {type(data.item()).__name__}"
            raise ValueError(f"it should be a data frame, a 2-D array or (X, y), but it {shape}")
    return pd.DataFrame(data).reset_index(drop=True)


def _as_column(values: "pd.Series[Any]") -> Any:
    if isinstance(values.dtype, pd.SparseDtype):
        values = pd.Series(values.to_numpy())
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    are_categories = isinstance(values.dtype, pd.CategoricalDtype)
    kind = pd.api.types.infer_dtype(values.cat.categories if are_categories else values)
    if kind not in ("interval", "mixed", "mixed-integer"):
        return pa.array(values, from_pandas=True)
    if any(isinstance(cell, list | dict | np.ndarray) for cell in values[:100]):
        return pa.array([[str(cell)] for cell in values])  # the reader refuses it, if it is used
    cells = zip(values, values.isna(), strict=True)  # as a text file would have them
    text = pa.array([None if absent else str(cell) for cell, absent in cells], pa.string())
    return text.dictionary_encode() if are_categories or kind == "interval" else text
