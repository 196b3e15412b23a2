"""The `[tuned]` table of a study: what an earlier search found, so that it need not run again."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from slotlab.studies.config.overrides import Cell, Key, flattened
from slotlab.studies.config.settings import Table


def tuned_changes(
    tuned: Table, arms: Sequence[Cell], edits: Mapping[Key, Any]
) -> list[dict[Key, Any] | None]:
    """For each arm, those of its own name, or of that name less some later axes of the grid."""
    entries = {name: flattened(table, f"tuned.{name}") for name, table in tuned.items()}
    pinned = {f"{key[-1]}={value}" for key, value in edits.items()}

    def suits(name: str, arm: Cell) -> bool:
        point = {part for part in name.split(", ") if "=" in part}
        rest = ", ".join(part for part in name.split(", ") if part not in point)
        return (rest == arm.condition or not arm.condition) and point <= {
            *arm.point.split(", "),
            *pinned,
        }

    return [
        entries.get(
            arm.name, next((own for name, own in entries.items() if suits(name, arm)), None)
        )
        for arm in arms
    ]


def tuned_text(winners: Mapping[str, Mapping[Key, Any]]) -> str:
    tables = {name: {".".join(k): v for k, v in own.items()} for name, own in winners.items()}
    lead = "# The search's winners. With this in a study file, its search does not run again.\n"
    return lead + tomli_w.dumps({"tuned": tables})
