"""The `[task]` table of a study. It needs no torch, so that `slotlab task` answers at once."""

import difflib
import functools
import json
from typing import Any

from slotlab.studies.errors import StudyError, choose, unknown
from slotlab.studies.settings import Table, checked, resolved, settings_of
from slotlab.tasks import TASKS
from slotlab.tasks.machine import Machine


def split_kind(section: str, table: Table) -> tuple[Any, Table]:
    if "kind" not in table:
        if near := difflib.get_close_matches("kind", table, n=1):
            raise unknown("key", near[0], ["kind"], f"{section}.")
        raise StudyError(f"{section}.kind is missing. `slotlab list` shows the kinds.")
    return table["kind"], {key: value for key, value in table.items() if key != "kind"}


def resolve_task(table: Table) -> Table:
    kind, given = split_kind("task", table)
    kind = choose("task", kind, TASKS)
    return {"kind": kind} | resolved(given, settings_of(TASKS[kind]), "task.")


def build_task(table: Table) -> Machine:
    """The machine of a resolved table."""
    return _built(json.dumps(table))


@functools.lru_cache(maxsize=64)
def _built(text: str) -> Machine:
    kind, given = split_kind("task", json.loads(text))
    try:
        return TASKS[kind](**checked(given, settings_of(TASKS[kind])))
    except ValueError as error:
        raise StudyError(f"task: {error}.") from None
