"""Reads a study file, and refuses whatever is wrong with it."""

import contextlib
import difflib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from slotlab.reports.store.study_keys import SECTIONS
from slotlab.studies.code.plugins import register_plugins
from slotlab.studies.code.user_code import CODE_KEYS, add_listed_files, forget_loaded, is_reference
from slotlab.studies.config.applying import applied
from slotlab.studies.config.changed_tasks import check_changed_tasks
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.contrasts import resolve_contrasts
from slotlab.studies.config.document import Document, locate, parse
from slotlab.studies.config.idle_settings import check_settings_have_effect
from slotlab.studies.config.overrides import (
    Cell,
    Key,
    cells,
    edited,
    flattened,
    overridden,
    parse_key,
)
from slotlab.studies.config.published import resolve_published
from slotlab.studies.config.resources import Resources
from slotlab.studies.config.row_checks import check_row_settings
from slotlab.studies.config.row_defaults import add_row_defaults
from slotlab.studies.config.search.plan import Plan
from slotlab.studies.config.search.ranges import read_ranges
from slotlab.studies.config.search.tuned import tuned_changes
from slotlab.studies.config.settings import Table, checked, resolved, settings_of
from slotlab.studies.config.sharing import share_out
from slotlab.studies.config.study import Study
from slotlab.studies.config.tables.remedy import build_remedy
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.errors import StudyError, unknown
from slotlab.tasks.data import DATASETS
from slotlab.training.remedies.remedy import BOUNDARIES
from slotlab.training.settings import Training
from slotlab.training.verify.settings import Search

MOST_LEARNERS = 1_000_000
LEADS = {"curriculum": ("stages",), "growth": ("rule", "rate_decay")}
LEADS["withhold"] = ("strings", "patterns")


def read_study(study: str | Path | Table, changes: Mapping[str, Any] | None = None) -> Study:
    """A shipped study, a file or a file's content, with `changes` such as `{"seeds": 20}`."""
    path = Path("study.toml") if isinstance(study, dict) else locate(study)
    forget_loaded()
    edits = {parse_key(key): _as_toml(value) for key, value in (changes or {}).items()}
    edits = {
        key: _from_here(value) if key[-1] in CODE_KEYS else value for key, value in edits.items()
    }
    for key in (key for key in edits if key[-2:] == ("task", "path")):
        edits[key] = str(Path(file).absolute()) if _is_file(file := str(edits[key])) else file
    written = _as_toml(study) if isinstance(study, dict) else parse(path)
    _check_names(edits, written)
    document = Document(**checked(edited(written, edits), settings_of(Document)))

    arms = cells(document.conditions, document.grid)
    if (learners := len(arms) * document.seeds) > MOST_LEARNERS:
        raise StudyError(f"seeds × conditions is {learners:,}, and the limit is {MOST_LEARNERS:,}.")
    base = document.model_dump(include=set(SECTIONS))
    tables = [register_plugins(overridden(base, arm.overrides), path.parent) for arm in arms]
    _check_effect(edits, arms, tables)
    share_out(tables, arms, flattened(document.grid, "grid"), path.parent)
    # What a condition, the grid or the command line sets is neither tuned nor searched.
    pinned = [{*arm.overrides, *edits} for arm in arms]
    assumptions = list(document.assumptions)
    varied: set[Key] = set()
    if document.tuned:
        found = tuned_changes(document.tuned, arms, edits)
        for k, best in enumerate(found):
            free = {key: value for key, value in (best or {}).items() if key not in pinned[k]}
            tables[k] = applied(tables[k], free, path.parent)[0]
            varied |= free.keys()
        if untuned := [arm.name for arm, own in zip(arms, found, strict=True) if own is None]:
            assumptions.append(f"No settings were tuned for: {'; '.join(untuned)}.")
    searched = bool(document.search or document.tuned)
    assumptions += add_row_defaults(tables, path.parent, searched=searched)
    conditions = []
    for arm, table in zip(arms, tables, strict=True):
        with _in_condition(arm.name):
            conditions.append(Condition.resolve(arm.name, table, path.parent, document.first_seed))
    add_listed_files(document.files, path.parent)
    check_row_settings(conditions)
    plan = None
    if document.search and not document.tuned:
        plan = Plan.read(
            document.search, list(zip(conditions, tables, pinned, strict=True)), path.parent
        )
        varied |= read_ranges(document.search["ranges"]).keys()
    _check_leads(tables)
    _check_boundaries(conditions)
    _check_conditions(conditions)
    check_settings_have_effect(conditions, tables, varied)

    verify = document.verify
    verify = None if verify is None else resolved(verify, settings_of(Search), "verify.")
    machines = (build_task(condition.task) for condition in conditions)
    if verify is not None and not any(own.has_rule for own in machines):
        raise StudyError(
            "[verify] needs a task with one right rule, which rows, recordings and next words lack."
        )
    return Study(
        document.name or path.stem,
        document.question,
        range(document.first_seed, document.first_seed + document.seeds),
        document.block_size,
        assumptions,
        conditions,
        resolve_contrasts(document.contrasts, arms, conditions, verify is not None),
        resolve_published(
            document.published,
            {c.name: arm.condition for c, arm in zip(conditions, arms, strict=True)},
        ),
        verify,
        plan,
        Resources(**checked(document.resources, settings_of(Resources), "resources.")),
    )


@contextlib.contextmanager
def _in_condition(name: str) -> Iterator[None]:
    try:
        yield
    except StudyError as error:
        where = f"in condition '{name}', " if name else ""
        raise StudyError(f"{where}{error}") from error


def _check_conditions(conditions: list[Condition]) -> None:
    """A model is tried once for all the conditions that differ only in numbers."""
    distinct: dict[object, Condition] = {}
    for condition in conditions:
        with _in_condition(condition.name if conditions[1:] else ""):
            check_changed_tasks(condition)
        tables_used = (
            condition.growth,
            *(condition.remedy and [condition.task, condition.curriculum]),
        )
        sizes = [condition.remedy.get(key) for key in ("kind", "buffer", "span")]
        rows = condition.task["kind"] in DATASETS and [condition.task, condition.training]
        tests = condition.remedy and condition.withhold, bool(condition.relearning)
        others = condition.training.get("optimizer"), len(condition.curriculum.get("stages", []))
        kind = condition.model_key, json.dumps([tables_used, sizes, tests, rows, others])
        if distinct.setdefault(kind, condition) is condition:
            condition.check()


def _as_toml(value: Any) -> Any:
    """From Python come paths, ranges, tuples and numpy's numbers."""
    if isinstance(value, dict):
        return {str(key): _as_toml(own) for key, own in value.items()}
    value = str(value) if isinstance(value, Path) else value
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_as_toml, value)) if isinstance(value, list | tuple | range) else value


def _from_here(kind: Any) -> Any:
    """A file named on the command line is looked for in the current folder, then the study's."""
    if is_reference(kind) and _is_file(kind.rpartition(":")[0] or kind):
        return str(Path.cwd() / kind)
    return kind


def _is_file(name: str) -> bool:
    return os.path.isfile(name)  # noqa: PTH113 (`Path.is_file` raises on a name that is too long)


def _check_names(edits: Mapping[Key, Any], written: Table) -> None:
    """Two slips that the edited file would hide: a missing section, and a mistyped condition."""
    conditions = written.get("conditions")
    for key in edits:
        if key[0] not in Document.model_fields and len(key) == 1:
            known = [f"training.{name}" for name in Training.model_fields]
            known += [
                f"{s}.{k}" for s in SECTIONS if isinstance(written.get(s), dict) for k in written[s]
            ]
            if found := [name for name in known if name.endswith(f".{key[0]}")]:
                raise StudyError(f"unknown key '{key[0]}'. The nearest is '{found[0]}'.")
        elif key[0] == "conditions" and key[1:] and isinstance(conditions, dict):
            near = difflib.get_close_matches(key[1], conditions, n=1, cutoff=0.75)
            if near and near != [key[1]]:
                raise unknown("condition", key[1], conditions)


def _check_effect(edits: Mapping[Key, Any], arms: list[Cell], tables: list[Table]) -> None:
    def survives(key: Key) -> bool:
        pairs = zip(arms, tables, strict=True)
        return any(key not in arm.overrides and key[1] in table[key[0]] for arm, table in pairs)

    for key in edits:
        if len(key) == 2 and key[0] in SECTIONS and not survives(key):
            name = ".".join(key)
            raise StudyError(
                f"setting {name} would change nothing, because every condition overrides it. "
                f"Set conditions.NAME.{name} instead."
            )


def _check_leads(tables: list[Table]) -> None:
    """Without the key that switches a table on, its other keys would silently do nothing."""
    for section, leads in LEADS.items():
        keys = {key for table in tables for key in table[section]}
        if keys and not keys & set(leads):
            raise StudyError(f"{section}.{min(keys)} is set, but {section}.{leads[0]} is missing.")


def _check_boundaries(conditions: list[Condition]) -> None:
    """A remedy that acts at boundaries would silently do nothing in a study that has none."""
    waiting = [c for c in conditions if BOUNDARIES in build_remedy(c.remedy).told]
    if waiting and not any(c.stages().most_runs > 1 for c in waiting):
        raise StudyError(
            f"the remedy {waiting[0].remedy['kind']} acts when one task gives way to another, "
            "which never happens here. It needs a curriculum, or a logic stream in blocks."
        )
