"""A table of the user's own."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from slotlab.tasks.data.dataset import Dataset, identical_rows

Column = str | int
Columns = list[Column]


def table(
    path: Annotated[str, Field(description="a CSV, TSV or Parquet file")],
    target: Annotated[Column, Field(description="a column, by name or by position from 0")],
    extra_targets: Annotated[Columns, Field(description="further columns to learn")] = [],  # noqa: B006
    inputs: Annotated[Columns, Field(description="if not all the others")] = [],  # noqa: B006
    group: Annotated[Column | None, Field(description="its rows stay on one side")] = None,
    stage_by: Annotated[Column | None, Field(description="its values are taught in turn")] = None,
    header: Annotated[bool | None, Field(description="whether the first row is names")] = None,
    decimal: Annotated[Literal[".", ","] | None, Field(description="the decimal mark")] = None,
    categories: Annotated[Columns, Field(description="columns to read as such")] = [],  # noqa: B006
    numbers: Annotated[Columns, Field(description="targets that are not classes")] = [],  # noqa: B006
    symbols: Annotated[Columns, Field(description="columns to split by letter")] = [],  # noqa: B006
) -> Dataset:
    """Learn one column of a file from the others."""
    from slotlab.tasks.data.reader import Reader  # pyarrow is slow to import
    from slotlab.tasks.data.sheets import read_sheet

    named = any(isinstance(own, str) for own in (target, *extra_targets, *inputs, group, stage_by))
    if named and header is False:
        raise ValueError("with header = false, columns go by their positions")
    reader = Reader(read_sheet(Path(path), True if named else header), decimal)
    kinds = {"categories": categories, "numbers": numbers, "symbols": symbols}
    reader.kinds = {k: kind for kind, own in kinds.items() for k in reader.find(own)}
    targets = reader.find([target, *extra_targets])
    apart = reader.find([own for own in (group, stage_by) if own is not None])
    seen = reader.find(inputs) or [k for k in range(len(reader.names)) if k not in targets + apart]
    if both := [k for k in targets if k in seen or targets.count(k) > 1]:
        raise ValueError(
            f"the column {reader.names[both[0]]!r} is a target, "
            "so it cannot be an input or a target again"
        )
    if not seen:
        raise ValueError("no column is left to be an input")
    heads, y = reader.targets(targets)
    x, names, scaled = reader.inputs(list(dict.fromkeys(seen)), y[:, 0])
    groups = identical_rows(x)
    repeats = len(x) - int(groups.max()) - 1
    if group is not None:
        groups = _joined(groups, reader.labels(apart[0], "group")[0])
    stage, stages = None, tuple[str, ...]()
    if stage_by is not None:
        stage, stages = reader.stages(apart[-1])
    unused = [name for k, name in enumerate(reader.names) if k not in {*targets, *apart, *seen}]
    notes = [*reader.notes, *[f"{repeats:,} repeat another's inputs"] * bool(repeats)]
    about = [f"{reader.read:,} rows were read" + "".join(f"; {note}" for note in notes)]
    about += [f"{kind}: {', '.join(own)}" for kind, own in reader.found.items()]
    about += [f"not used: {', '.join(unused)}"] * bool(unused)
    return Dataset(
        x, names, y, heads, scaled, groups, stage=stage, stages=stages, about=tuple(about)
    )


def _joined(first: NDArray[np.int32], second: NDArray[np.int32]) -> NDArray[np.int32]:
    """Rows are together if either grouping has them so, even by way of other rows."""
    from scipy import sparse

    size = int(first.max() + second.max()) + 2
    links = sparse.coo_array((np.ones(len(first)), (first, size - 1 - second)), shape=(size, size))
    return np.asarray(
        sparse.csgraph.connected_components(links, directed=False)[1][first], np.int32
    )
