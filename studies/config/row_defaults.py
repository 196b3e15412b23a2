"""Defaults for tasks of rows that depend on the whole study, and so on no single condition.

They are written into each condition's tables, so that a run folder records them.
"""

from collections.abc import Sequence
from pathlib import Path

from slotlab.models.mlp import default_width
from slotlab.studies.config.settings import Table, kind_of
from slotlab.studies.config.tables.task import build_task, has_rows, resolve_task
from slotlab.studies.errors import StudyError

SHARED_TEST = (
    "Settings were searched for, so every seed is tested on the same rows (task.test_seed), which "
    "no search sees. So the intervals cover other seeds, but not another choice of test rows."
)


def add_row_defaults(conditions: Sequence[Table], folder: Path, *, searched: bool) -> list[str]:
    """Change the conditions' tables in place, and return any assumption for the report.

    `searched` is whether the study has `[search]` or `[tuned]`.
    """
    tasks = [tables["task"] for tables in conditions if searched and has_rows(tables)]
    unfixed = [task for task in tasks if task.get("test_seed") is None]
    for task in unfixed:
        task["test_seed"] = 0
    size_default_nets(conditions, folder)
    return [SHARED_TEST] if unfixed else []


def size_default_nets(conditions: Sequence[Table], folder: Path) -> None:
    """Give each `mlp` on rows that has no `hidden` one layer that suits the data.

    All get the same width, so that a contrast between two is not also a contrast of sizes.
    """
    nets = (each for each in conditions if has_rows(each) and kind_of(each["model"]) == "mlp")
    unsized = [tables for tables in nets if "hidden" not in tables["model"]]
    try:
        tasks = [build_task(resolve_task(tables["task"], folder)) for tables in unsized]
    except StudyError:
        return  # resolving that condition raises it again, with the condition's name
    if tasks:
        inputs = max(len(task.inputs) for task in tasks)
        width = default_width(inputs, max(task.outputs for task in tasks))
        for tables in unsized:
            tables["model"]["hidden"] = width
