"""Reads a study file, and refuses whatever is wrong with it."""

import difflib
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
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
from slotlab.studies.config.settings import Table, parsed, resolved, settings_of, within
from slotlab.studies.config.sharing import share_out
from slotlab.studies.config.study import Study
from slotlab.studies.config.tables.remedy import build_remedy
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.errors import StudyError, unknown
from slotlab.training.remedies.remedy import BOUNDARIES
from slotlab.training.settings import Training
from slotlab.training.verify.settings import Search

MOST_LEARNERS = 1_000_000
LEADS = {"curriculum": ("stages",), "growth": ("rule", "rate_decay")}
LEADS["withhold"] = ("strings", "patterns")
NEEDS_RULE = (
    "needs a state-machine task with one right answer to any string. Rows and recorded tasks have "
    "answers only for their own cases, and a next word is a matter of chance."
)


def read_study(study: str | Path | Table, changes: Mapping[str, Any] | None = None) -> Study:
    """A shipped study, a file or a file's content, with `changes` such as `{"seeds": 20}`."""
    path = Path("study.toml") if isinstance(study, dict) else locate(study)
    forget_loaded()
    edits = dict(_edit(name, value) for name, value in (changes or {}).items())
    written = _as_toml(study) if isinstance(study, dict) else parse(path)
    _check_names(edits, written)
    document = parsed(Document, edited(written, edits))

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
        if untuned := [arm.name for arm, best in zip(arms, found, strict=True) if best is None]:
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
        written_arms = list(zip(conditions, tables, pinned, strict=True))
        plan = Plan.read(document.search, written_arms, path.parent)
        varied |= read_ranges(document.search["ranges"]).keys()
    _check_leads(tables)
    _check_boundaries(conditions)
    _check_conditions(conditions)
    check_settings_have_effect(conditions, tables, varied)

    verify = document.verify
    verify = None if verify is None else resolved(verify, settings_of(Search), "verify.")
    if verify is not None and not any(build_task(each.task).has_rule for each in conditions):
        raise StudyError(f"[verify] {NEEDS_RULE}")
    names = {each.name: arm.condition for each, arm in zip(conditions, arms, strict=True)}
    return Study(
        document.name or path.stem,
        document.question,
        range(document.first_seed, document.first_seed + document.seeds),
        document.block_size,
        assumptions,
        conditions,
        resolve_contrasts(document.contrasts, arms, conditions, verify is not None),
        resolve_published(document.published, names),
        verify,
        plan,
        parsed(Resources, document.resources, "resources."),
    )


def _in_condition(name: str) -> AbstractContextManager[None]:
    return within(name and f"condition '{name}'")


def _check_conditions(conditions: list[Condition]) -> None:
    """Checks every condition's stages and tests, and tries each distinct model once."""
    distinct: dict[object, Condition] = {}
    for condition in conditions:
        with _in_condition(condition.name if conditions[1:] else ""):
            check_changed_tasks(condition)
        if distinct.setdefault(condition.check_key, condition) is condition:
            condition.check()


def _as_toml(value: Any) -> Any:
    """Converts the paths, ranges, tuples and numpy numbers that a Python caller may pass."""
    if isinstance(value, dict):
        return {str(key): _as_toml(item) for key, item in value.items()}
    value = str(value) if isinstance(value, Path) else value
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_as_toml, value)) if isinstance(value, list | tuple | range) else value


def _edit(name: str, value: Any) -> tuple[Key, Any]:
    """One parsed change. A file is looked for in the current folder, and later in the study's."""
    key, value = parse_key(name), _as_toml(value)
    if key[-2:] == ("task", "path"):
        return key, str(Path(file).absolute()) if _is_file(file := str(value)) else file
    if key[-1] in CODE_KEYS and is_reference(value) and _is_file(value.rpartition(":")[0] or value):
        return key, str(Path.cwd() / value)
    return key, value


def _is_file(name: str) -> bool:
    return os.path.isfile(name)  # noqa: PTH113 (`Path.is_file` raises on a name that is too long)


def _check_names(edits: Mapping[Key, Any], written: Table) -> None:
    """Refuses two slips that editing would hide: a key with no section, a mistyped condition."""
    conditions = written.get("conditions")
    for key in edits:
        if key[0] not in Document.model_fields and len(key) == 1:
            known = [f"training.{name}" for name in Training.model_fields]
            sections = (name for name in SECTIONS if isinstance(written.get(name), dict))
            known += [f"{section}.{name}" for section in sections for name in written[section]]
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
