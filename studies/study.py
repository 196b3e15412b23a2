"""A study, checked and fully resolved, and the files that record it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import tomli_w

from slotlab.reports.sections import SECTIONS
from slotlab.studies.condition import Condition
from slotlab.studies.contrasts import Contrast
from slotlab.studies.published import Published
from slotlab.studies.resources import Resources
from slotlab.studies.search.plan import Plan
from slotlab.studies.settings import Table
from slotlab.studies.task_table import build_task


@dataclass(frozen=True)
class Study:
    name: str
    question: str
    seeds: range
    block_size: int
    assumptions: list[str]
    conditions: list[Condition]
    contrasts: list[Contrast]
    published: list[Published]
    verify: Table | None  # how to search for failures once training is over, if at all
    search: Plan | None  # that has yet to choose the conditions' settings
    resources: Resources

    def files(self) -> dict[str, bytes]:
        """`study.toml` and the user's code: all that is needed to run the study again."""
        files: dict[str, bytes] = {}
        homes: dict[Path, str] = {}
        data: dict[str, None] = {}
        conditions = {condition.name: condition.tables for condition in self.conditions}
        for condition in self.conditions:
            files |= {k.partition(":")[0]: code.source for k, code in condition.plugins.items()}
            for key, code in condition.code.items():
                home = homes.setdefault(
                    code.path.parent, f"code-{len(homes) + 1}" if homes else "code"
                )
                files |= {f"{home}/{name}": source for name, source in code.files().items()}
                data |= {f"{home}/{name}": None for name, _ in code.data}
                tables, (section, setting) = conditions[condition.name], key.split(".")
                tables[section] = tables[section] | {
                    setting: f"{home}/{code.path.name}:{code.name}"
                }
        document = {
            "name": self.name,
            "question": self.question,
            "seeds": len(self.seeds),
            "first_seed": self.seeds.start,
            "assumptions": self.assumptions,
            "contrasts": [contrast.model_dump() for contrast in self.contrasts],
            "published": [entry.model_dump() for entry in self.published],
            **({} if self.verify is None else {"verify": self.verify}),
            **({"files": list(data)} if data else {}),
            **({"search": self.search.record()} if self.search else {}),
            **_factored(conditions),
        }
        return files | {"study.toml": tomli_w.dumps(document).encode()}

    @property
    def tables(self) -> dict[str, list[str]]:
        """Its `table` files, by their names in a run folder, and what each was read as."""
        found: dict[str, dict[str, None]] = {}
        for task in (own.task for own in self.conditions if "path" in own.task):
            lesson: Any = build_task(task).lesson
            found.setdefault(task["path"], {}).update(dict.fromkeys(lesson.data.about))
        return {name: list(lines) for name, lines in found.items()}

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(sorted(self.files().items())).encode()).hexdigest()


def _factored(conditions: dict[str, Table]) -> Table:
    """Base tables with what every condition shares, and `[conditions]` with the rest."""
    document: Table = {}
    rest: dict[str, Table] = {name: {} for name in conditions}
    for section in SECTIONS:
        first, *others = (tables[section] for tables in conditions.values())
        shared = {k: v for k, v in first.items() if all(repr(o.get(k)) == repr(v) for o in others)}
        if "kind" in first and "kind" not in shared:
            shared = {}
        if shared:
            document[section] = shared
        for name, tables in conditions.items():
            if own := {key: value for key, value in tables[section].items() if key not in shared}:
                rest[name][section] = own
    return document | {"conditions": rest}
