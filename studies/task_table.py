"""The `[task]` table of a study. It needs no torch, so that `slotlab task` answers at once."""

import difflib
import functools
import json
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from slotlab.studies.errors import StudyError, choose, unknown
from slotlab.studies.overrides import Key, overridden
from slotlab.studies.settings import Table, checked, resolved, settings_of
from slotlab.tasks import TASKS
from slotlab.tasks.machine import Machine
from slotlab.tasks.swaps import swapped, with_new_symbols


class AnyTask(BaseModel):
    """What every task takes."""

    swap: list[str] = Field([], description='pairs of symbols that exchange their parts: "1 2"')
    swap_responses: list[str] = Field([], description="pairs of responses that do")
    new_symbols: list[str] = Field(
        [], max_length=64, description="further inputs, which only a swap brings into use"
    )


COMMON = tuple(AnyTask.model_fields)


def split_kind(section: str, table: Table) -> tuple[Any, Table]:
    if "kind" not in table:
        if near := difflib.get_close_matches("kind", table, n=1):
            raise unknown("key", near[0], ["kind"], f"{section}.")
        raise StudyError(f"{section}.kind is missing. `slotlab list` shows the kinds.")
    return table["kind"], {key: value for key, value in table.items() if key != "kind"}


def resolve_task(table: Table) -> Table:
    kind, given = split_kind("task", table)
    kind = choose("task", kind, TASKS)
    own = resolved(given, settings_of(TASKS[kind]) | settings_of(AnyTask), "task.")
    return {"kind": kind} | {k: v for k, v in own.items() if k in given or k not in COMMON}


def changed_task(task: Table, changes: Table) -> Table:
    """Another task for the same model. Even one of another kind keeps the new symbols."""
    keys: dict[Key, Any] = {("task", key): value for key, value in changes.items()}
    kept = {key: task[key] for key in ["new_symbols"] if key in task}
    changed = resolve_task(kept | overridden({"task": task}, keys)["task"])
    own, usual = build_task(changed), build_task(task)
    for what in ("inputs", "symbols", "responses"):
        if (mine := getattr(own, what)) != (needed := getattr(usual, what)):
            raise StudyError(
                f"the {what} are {', '.join(mine)}, but the task's are {', '.join(needed)}. "
                "Every stage and test must share the model's inputs and outputs."
            )
    if own.outputs != usual.outputs or not np.array_equal(own.features, usual.features):
        raise StudyError("the symbols look different to the model than they do in the task.")
    return changed


def build_task(table: Table) -> Machine:
    """The machine of a resolved table."""
    return _built(json.dumps(table))


@functools.lru_cache(maxsize=64)
def _built(text: str) -> Machine:
    kind, given = split_kind("task", json.loads(text))
    common = AnyTask(**{key: given.pop(key) for key in COMMON if key in given})
    try:
        machine = TASKS[kind](**checked(given, settings_of(TASKS[kind])))
        if common.new_symbols:
            machine = with_new_symbols(machine, common.new_symbols)
        if common.swap or common.swap_responses:
            machine = swapped(machine, common.swap, common.swap_responses)
        return machine
    except ValueError as error:
        raise StudyError(f"task: {error}.") from None
