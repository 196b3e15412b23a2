"""Builds a `Dataset` from a sheet, by the role that the study gives each column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.data.dataset import Dataset, Units, identical_rows
from slotlab.tasks.data.reading.columns import Categories
from slotlab.tasks.data.reading.leaks import Screen
from slotlab.tasks.data.reading.reader import Column, Reader, input_matrix

KINDS = ("categories", "numbers", "symbols")


class Roles(NamedTuple):
    """The settings of `table` that name columns."""

    target: Column | None
    extra_targets: Sequence[Column] = ()
    inputs: Sequence[Column] = ()
    exclude: Sequence[Column] = ()
    group: Column | None = None
    stage_by: Column | None = None
    categories: Sequence[Column] = ()
    numbers: Sequence[Column] = ()
    symbols: Sequence[Column] = ()

    @property
    def names(self) -> list[str]:
        """The columns that are given by name, not by position, with the target first."""
        every = (column for setting in self._fields for column in self.columns(setting))
        return [column for column in every if isinstance(column, str)]

    def columns(self, setting: str) -> Sequence[Column]:
        value = getattr(self, setting)
        return [] if value is None else [value] if isinstance(value, Column) else value


def assemble(reader: Reader, roles: Roles, screening: type[Screen] = Screen) -> Dataset:
    """Raises one ValueError that names every column at fault."""
    sheet, rows_read = reader.sheet, len(reader.sheet.places)
    at = _positions(reader, roles)
    targets_at, labels_at = at["target"] + at["extra_targets"], at["group"] + at["stage_by"]
    others = [k for k in range(len(sheet.names)) if k not in targets_at + labels_at]
    offered = at["inputs"] if roles.inputs else others
    offered = [k for k in dict.fromkeys(offered) if k not in at["exclude"] + targets_at]

    targets = reader.targets(targets_at)
    screen = screening(sheet, targets, at["inputs"], reader.kinds)
    parts = reader.inputs(offered, screen)
    group, stages = (
        reader.labels(at[role][0], role) if at[role] else None for role in ("group", "stage_by")
    )
    reader.raise_problems()
    if not any(part.names for part in parts):
        raise ValueError("; ".join(["no column is left to be an input", *screen.notes()]))

    x, scaled, x_units = input_matrix(parts)
    y_units = Units.plain(len(targets))
    for k, (head, values) in enumerate(targets.values()):
        if not head.classes:
            y_units.offset[k], y_units.unit[k] = reader.offset_and_unit(values, is_target=True)
    y = Units.stored(np.stack([values for _, values in targets.values()], 1), *y_units)
    groups = identical_rows(x)
    if reader.are_replicates(groups, y[:, 0]):
        sheet.notes.append(f"they are replicates of {groups.max() + 1} sets of inputs")
        groups = np.arange(len(x), dtype=np.int32)
    elif repeats := len(x) - int(groups.max()) - 1:
        sheet.notes.append(f"{repeats:,} repeat another's inputs")

    about = [f"{rows_read:,} rows were read" + "".join(f"; {note}" for note in sheet.notes)]
    about += [f"{kind}: {', '.join(names)}" for kind, names in reader.found.items()]
    about += screen.notes()
    if unused := [sheet.label(k) for k in others if k not in offered]:
        about.append(f"not used: {', '.join(unused)}")
    stage, stage_names = _in_order_of_arrival(stages) if stages else (None, ())
    return Dataset(
        x,
        tuple(name for part in parts for name in part.names),
        y,
        tuple(head for head, _ in targets.values()),
        scaled,
        _merged_groups(groups, group.codes) if group else groups,
        x_units,
        y_units,
        stage=stage,
        stages=stage_names,
        about=tuple(about),
        places=sheet.places,
        rows_in_file=sheet.length,
        copies=screen.copies_of_the_main_target(),
    )


def _positions(reader: Reader, roles: Roles) -> dict[str, list[int]]:
    """The positions of the columns that each setting names. Also fills in `reader.kinds`."""
    sheet = reader.sheet
    if roles.target is None:
        if sheet.target is None:
            listed = ", ".join(sheet.names[:40])
            raise ValueError(f"task.target is missing. Give it one of the columns: {listed}")
        roles = roles._replace(target=sheet.target)
    at = {setting: reader.find(setting, roles.columns(setting)) for setting in roles._fields}
    if not at["target"]:  # without a target, the other columns cannot be judged
        reader.raise_problems()
    targets_at = at["target"] + at["extra_targets"]
    faults = {
        k: "is a target, so it cannot be an input or a target again"
        for k in targets_at
        if k in at["inputs"] or targets_at.count(k) > 1
    }
    for k in {*targets_at} & {*at["symbols"]}:
        faults[k] = "is a target, so it cannot be in task.symbols"
    if sheet.target is not None and sheet.names[targets_at[0]] != sheet.target:
        faults[targets_at[0]] = f"is task.target, but the y of (X, y) is {sheet.target!r}"
    for kind in KINDS:
        for k in at[kind]:
            if reader.kinds.setdefault(k, kind) != kind:
                faults[k] = f"is in both task.{reader.kinds[k]} and task.{kind}"
    reader.problems += [f"the column {sheet.label(k)!r} {fault}" for k, fault in faults.items()]
    return at


def _in_order_of_arrival(stages: Categories) -> tuple[NDArray[np.uint8], tuple[str, ...]]:
    order = np.argsort(np.unique(stages.codes, return_index=True)[1])
    return np.argsort(order).astype(np.uint8)[stages.codes], tuple(stages.names[k] for k in order)


def _merged_groups(first: NDArray[np.int32], second: NDArray[np.int32]) -> NDArray[np.int32]:
    """Merge two groupings: rows share a group if either links them, even through other rows."""
    from scipy import sparse

    size = int(first.max() + second.max()) + 2
    links = sparse.coo_array((np.ones(len(first)), (first, size - 1 - second)), shape=(size, size))
    _, component = sparse.csgraph.connected_components(links, directed=False)
    return np.asarray(component[first], np.int32)
