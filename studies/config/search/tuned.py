"""The `[tuned]` table of a study: what an earlier search found, so that it need not run again."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from slotlab.studies.config.overrides import Cell, Key, flattened
from slotlab.studies.config.settings import Table


def tuned_changes(
    tuned: Table, arms: Sequence[Cell], edits: Mapping[Key, Any]
) -> list[dict[Key, Any] | None]:
    """Each arm's entry: the one with its name, or else the first that omits only some grid axes."""
    entries = {name: flattened(table, f"tuned.{name}") for name, table in tuned.items()}
    pinned = {f"{key[-1]}={value}" for key, value in edits.items()}

    def matches(name: str, arm: Cell) -> bool:
        point = {part for part in name.split(", ") if "=" in part}
        condition = ", ".join(part for part in name.split(", ") if part not in point)
        return arm.condition in (condition, "") and point <= {*arm.point.split(", "), *pinned}

    def first_match(arm: Cell) -> dict[Key, Any] | None:
        return next((changes for name, changes in entries.items() if matches(name, arm)), None)

    return [entries.get(arm.name, first_match(arm)) for arm in arms]


def tuned_text(winners: Mapping[str, Mapping[Key, Any]]) -> str:
    tables = {name: {".".join(k): v for k, v in best.items()} for name, best in winners.items()}
    header = "# The search's winners. With this in a study file, its search does not run again.\n"
    return header + tomli_w.dumps({"tuned": tables})
