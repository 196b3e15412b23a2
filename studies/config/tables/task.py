"""The `[task]` table of a study. It needs no torch, so that `slotlab task` answers at once."""

import difflib
import functools
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from slotlab.studies.code.caches import study_cache
from slotlab.studies.code.plugins import plugin, register_plugins
from slotlab.studies.config.overrides import Key, overridden
from slotlab.studies.config.settings import (
    REQUIRED,
    Setting,
    Table,
    checked,
    kind_of,
    refusal,
    resolved,
    settings_of,
)
from slotlab.studies.config.tables.table_files import read_dataset, register_table_file, table_path
from slotlab.studies.config.tables.user_task import users_settings, users_task
from slotlab.studies.errors import StudyError, choose, unknown
from slotlab.tasks import TASKS
from slotlab.tasks.data import DATASETS
from slotlab.tasks.data.dataset import Dataset
from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.data.splits import Use
from slotlab.tasks.machine import Machine
from slotlab.tasks.recorded.recording import Recording
from slotlab.tasks.task import Task
from slotlab.tasks.transforms.swaps import swapped, with_new_symbols

IN_TRIAL = "in_trial"  # a key that a search adds to the resolved `[task]` of its trials


class AnyTask(BaseModel):
    """The settings of every task but one of rows."""

    swap: list[str] = Field([], description='pairs of symbols that exchange their parts: "1 2"')
    swap_responses: list[str] = Field([], description="pairs of responses that do")
    new_symbols: list[str] = Field(
        [], max_length=64, description="further inputs, which only a swap brings into use"
    )
    memory_span: int = Field(
        0, ge=0, description="training wipes the state after so many steps, or one more"
    )


COMMON = tuple(AnyTask.model_fields)


def split_kind(section: str, table: Table) -> tuple[Any, Table]:
    if "kind" not in table:
        if near := difflib.get_close_matches("kind", table, n=1):
            raise unknown("key", near[0], ["kind"], f"{section}.")
        raise StudyError(f"{section}.kind is missing. `slotlab list` shows the kinds.")
    return table["kind"], {key: value for key, value in table.items() if key != "kind"}


def has_rows(tables: Table) -> bool:
    """Whether a condition's task is rows of data. Its tables need not have been resolved."""
    return kind_of(tables["task"]) in DATASETS


def task_settings(kind: str) -> dict[str, Setting]:
    if kind in DATASETS:
        return settings_of(DATASETS[kind]) | settings_of(Use)
    settings = users_settings(code) if (code := plugin(kind)) else settings_of(TASKS[kind])
    if clash := settings.keys() & {*COMMON, "kind", "path", "extras"}:
        raise StudyError(f"the task has a setting {min(clash)}, a name that is taken.")
    return settings | settings_of(AnyTask)


def resolve_task(table: Table, folder: Path = Path()) -> Table:
    kind, given = split_kind("task", register_plugins(table, folder, "task"))
    kind = kind if plugin(kind) else choose("task", kind, [*TASKS, *DATASETS])
    settings = resolved(given, task_settings(kind), "task.")
    if "path" in settings:
        settings["path"] = register_table_file(settings["path"], folder)
    return {"kind": kind} | {k: v for k, v in settings.items() if k in given or k not in COMMON}


def changed_task(task: Table, changes: Table) -> Table:
    """The resolved task of a stage or a test. It keeps `new_symbols` even if its kind changes."""
    keys: dict[Key, Any] = {("task", key): value for key, value in changes.items()}
    kept = {key: task[key] for key in ["new_symbols"] if key in task}
    changed = resolve_task(kept | overridden({"task": task}, keys)["task"])
    with refusal():
        build_task(task).check_substitute(build_task(changed))
    return changed


def changes_undone(task: Table, changed: Table) -> Iterator[tuple[str, Table]]:
    """Each setting in which a changed task differs, and that task with the one change undone.

    Skips a change that only switches something off, or that the other changes depend on. Skips
    all those of a recorded task, since each recording takes seconds.
    """
    if isinstance(build_task(changed), Recording):
        return
    settings = task_settings(changed["kind"])
    before = task if task["kind"] == changed["kind"] else {}
    for key, value in changed.items():
        if key not in settings or (default := settings[key].default) is REQUIRED:
            continue
        if not value and not default:
            continue
        if json.dumps(value) != json.dumps(before.get(key, default)):
            without = {k: v for k, v in changed.items() if k != key}
            without |= {key: before[key]} if key in before else {}
            try:
                build_task(without := resolve_task(without))
            except StudyError:
                continue
            yield key, without


def build_task(table: Table) -> Task:
    """The task of a resolved table."""
    return _built(json.dumps(table))


@study_cache(maxsize=64)
def _built(text: str) -> Task:
    kind, given = split_kind("task", json.loads(text))
    if given.pop(IN_TRIAL, False):
        return build_task({"kind": kind} | given).without_test_cases()
    if kind in DATASETS:
        return _rows(kind, given)
    common = AnyTask(**{key: given.pop(key) for key in COMMON if key in given})
    with refusal("task: "):
        settings = checked(given, task_settings(kind))
        task = users_task(code, settings) if (code := plugin(kind)) else TASKS[kind](**settings)
        if common.new_symbols or common.swap or common.swap_responses:
            task = _with_swaps(task, common)
        return replace(task, span=common.memory_span)


def _with_swaps(task: Task, common: AnyTask) -> Machine:
    if not isinstance(task, Machine):
        raise ValueError(f"{task.description} takes no swaps or new symbols")
    if task.predicts and common.new_symbols:
        raise ValueError("it takes no new_symbols, since the net has no outputs to predict them")
    machine = with_new_symbols(task, common.new_symbols) if common.new_symbols else task
    if common.swap or common.swap_responses:
        return swapped(machine, common.swap, common.swap_responses)
    return machine


def _rows(kind: str, given: Table) -> Task:
    use = Use(**{key: given.pop(key) for key in Use.model_fields if key in given})
    try:
        return RowTask.of(_dataset(kind, json.dumps(given)), use)
    except (ValueError, OSError) as error:
        where = table_path(given["path"]) if "path" in given else "task"
        raise StudyError(f"{where}: {str(error).removesuffix('.')}.") from None


@functools.lru_cache(maxsize=8)
def _dataset(kind: str, text: str) -> Dataset:
    """Every condition and stage that has these rows shares one copy."""
    return read_dataset(kind, checked(json.loads(text), settings_of(DATASETS[kind])))
