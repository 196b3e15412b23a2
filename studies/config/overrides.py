"""From one document to many conditions: `--set`, `[conditions]` and `[grid]`."""

import copy
import itertools
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from slotlab.reports.store.study_keys import NAMED, SECTIONS
from slotlab.studies.config.settings import Table
from slotlab.studies.errors import StudyError, unknown

MAX_CONDITIONS = 1000

Key = tuple[str, ...]


@dataclass(frozen=True)
class Cell:
    """One named condition at one point of the grid."""

    condition: str
    point: str
    overrides: dict[Key, Any]

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.condition, self.point)))


def parse_assignment(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is TOML or else a bare string."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise StudyError(f"--set takes KEY=VALUE, such as training.window=20, not {text!r}.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()


def parse_key(text: str) -> Key:
    try:
        node, key = tomllib.loads(f"{text} = 0"), []
    except tomllib.TOMLDecodeError:
        raise StudyError(f"{text!r} is not a key. Keys look like training.window.") from None
    while isinstance(node, dict) and node:
        key.append(next(iter(node)))
        node = node[key[-1]]
    return tuple(key)


def edited(document: Table, changes: Mapping[Key, Any]) -> Table:
    """The document with `--set` changes applied. Setting a key removes its axis from the grid."""
    document = overridden(document, {k: v for k, v in changes.items() if k[0] != "grid"})
    grid = flattened(document.get("grid", {}), "grid")
    for key, values in changes.items():
        if key[0] == "grid":
            grid |= flattened({".".join(key[1:]): values} if key[1:] else values, "grid")
    return document | {"grid": {".".join(k): v for k, v in grid.items() if k not in changes}}


def overridden(document: Table, changes: Mapping[Key, Any]) -> Table:
    """A copy with `changes` applied. A new `kind` clears its table, so kinds are set first."""
    document = copy.deepcopy(document)
    for key, value in sorted(changes.items(), key=lambda change: change[0][-1] != "kind"):
        table = document
        for depth, part in enumerate(key[:-1], 1):
            table = table.setdefault(part, {})
            if not isinstance(table, dict):
                raise StudyError(
                    f"{'.'.join(key[:depth])} is not a table, so it has no {key[depth]}."
                )
        if key[-1] == "kind" and str(table.get("kind", value)).lower() != str(value).lower():
            table.clear()
        table[key[-1]] = value
    return document


def flattened(table: Any, where: str) -> dict[Key, Any]:
    """Overrides keyed by (section, setting), from either nested tables or quoted dotted keys."""
    if not isinstance(table, dict):
        raise StudyError(f"{where} should be a table.")
    flat: dict[Key, Any] = {}
    for name, value in table.items():
        section, _, setting = name.partition(".")
        if section not in SECTIONS:
            raise unknown("key", section, SECTIONS, f"{where}.")
        if not setting and not isinstance(value, dict):
            raise StudyError(f"{where}.{section} should be a table of settings.")
        for key, item in ({setting: value} if setting else value).items():
            if section in NAMED:
                flat |= _flatten_named(section, key, item)
            else:
                flat[section, *key.split(".", 1)] = item
    return flat


def _flatten_named(section: str, key: str, value: Any) -> dict[Key, Any]:
    """Flatten one named table, such as a suite, so that each setting is overridden separately."""
    if isinstance(value, dict) and value and "." not in key:
        return {(section, key, *name.split(".")): item for name, item in value.items()}
    return {(section, *key.split(".")): value}


def cells(conditions: Table, grid: Table) -> list[Cell]:
    """Every condition at every point of the study's grid, crossed with the condition's own grid."""
    shared, plans = _axes(grid, "grid"), []
    for name, table in (conditions or {"": {}}).items():
        where = f"conditions.{name}"
        if conditions and not (name.strip() and name.isprintable()):
            raise StudyError(f"the condition {name!r} needs a name that can be printed.")
        if not isinstance(table, dict):
            raise StudyError(f"{where} should be a table.")
        table = dict(table)
        axes, overrides = _axes(table.pop("grid", {}), f"{where}.grid"), flattened(table, where)
        if clash := overrides.keys() & (shared | axes).keys() or axes.keys() & shared.keys():
            raise StudyError(f"{'.'.join(min(clash))} is set by both the grid and {where}.")
        plans.append((name, overrides, axes | shared))
    total = sum(math.prod(map(len, axes.values())) for *_, axes in plans)
    if total > MAX_CONDITIONS:
        raise StudyError(f"the study has {total:,} conditions; the limit is {MAX_CONDITIONS:,}.")

    found = []
    for name, overrides, axes in plans:
        short = [key[-1] for key in axes]
        labels = [key[-1] if short.count(key[-1]) == 1 else ".".join(key) for key in axes]
        for values in itertools.product(*axes.values()):
            point = ", ".join(f"{k}={_label(v)}" for k, v in zip(labels, values, strict=True))
            found.append(Cell(name, point, overrides | dict(zip(axes, values, strict=True))))
    names = [cell.name for cell in found]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise StudyError(f"two conditions are named '{repeated[0]}'. Does the grid repeat a value?")
    return found


def _axes(grid: Any, where: str) -> dict[Key, list[Any]]:
    axes = flattened(grid, where)
    for key, values in axes.items():
        if not isinstance(values, list) or not values:
            raise StudyError(f"{where}.{'.'.join(key)} should be a list of one value or more.")
    return axes


def _label(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
