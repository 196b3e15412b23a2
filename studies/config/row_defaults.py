"""Defaults for tasks of rows that depend on the whole study, and so on no single condition.

They are written into each condition's tables, so that a run folder records them.
"""

from collections.abc import Sequence
from pathlib import Path

from slotlab.models.mlp import default_width
from slotlab.studies.config.settings import Table
from slotlab.studies.config.tables.task import build_task, resolve_task
from slotlab.studies.errors import StudyError
from slotlab.tasks.data import DATASETS

SHARED_TEST = (
    "Settings were searched for, so every seed is tested on the same rows (task.test_seed), which "
    "no search sees. So the intervals cover other seeds, but not another choice of test rows."
)


def add_row_defaults(conditions: Sequence[Table], folder: Path, *, searched: bool) -> list[str]:
    """Change the conditions' tables in place, and return any assumption for the report.

    `searched` is whether the study has `[search]` or `[tuned]`.
    """
    unfixed = [
        tables["task"]
        for tables in conditions
        if searched and _has_rows(tables) and tables["task"].get("test_seed") is None
    ]
    for task in unfixed:
        task["test_seed"] = 0
    size_default_nets(conditions, folder)
    return [SHARED_TEST] if unfixed else []


def size_default_nets(conditions: Sequence[Table], folder: Path) -> None:
    """Give each `mlp` on rows that has no `hidden` one layer that suits the data.

    All get the same width, so that a contrast between two is not also a contrast of sizes.
    """
    unsized = [
        tables
        for tables in conditions
        if _has_rows(tables)
        and str(tables["model"].get("kind")).lower() == "mlp"
        and "hidden" not in tables["model"]
    ]
    try:
        machines = [build_task(resolve_task(tables["task"], folder)) for tables in unsized]
    except StudyError:
        return  # resolving that condition raises it again, with the condition's name
    if machines:
        inputs = max(len(machine.inputs) for machine in machines)
        width = default_width(inputs, max(machine.outputs for machine in machines))
        for tables in unsized:
            tables["model"]["hidden"] = width


def _has_rows(tables: Table) -> bool:
    return str(tables["task"].get("kind")).lower() in DATASETS
