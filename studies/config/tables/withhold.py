"""The `[withhold]` table of a study."""

import json

from pydantic import BaseModel, Field

from slotlab.studies.code.caches import study_cache
from slotlab.studies.config.settings import Table, parsed, refusal
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.errors import StudyError
from slotlab.tasks.machine import Machine
from slotlab.tasks.task import required
from slotlab.tasks.transforms.withholding import Watcher, watch_patterns, watch_strings


class Withhold(BaseModel, frozen=True):
    patterns: list[str] = Field(
        [], max_length=200, description="runs of symbols that training never shows"
    )
    strings: int = Field(
        0, ge=0, le=10_000, description="train on only so many distinct strings; 0 is all"
    )
    split_seed: int = Field(0, ge=0, description="picks those strings")


def resolve_withhold(table: Table) -> Table:
    """The checked table, which is empty if nothing is withheld."""
    withhold = parsed(Withhold, table, "withhold.")
    if withhold.patterns and withhold.strings:
        raise StudyError("withhold takes patterns or strings, but not both.")
    if withhold.patterns and withhold.split_seed:
        raise StudyError("withhold.split_seed would have no effect, since it picks strings.")
    if withhold.strings:
        return withhold.model_dump(exclude={"patterns"})
    return {"patterns": withhold.patterns} if withhold.patterns else {}


def build_watcher(table: Table, task: Table) -> Watcher | None:
    """The watcher of a resolved table."""
    return _built(json.dumps([table, task])) if table else None


@study_cache(maxsize=64)
def _built(text: str) -> Watcher:
    table, task = json.loads(text)
    withhold, machine = Withhold(**table), required(Machine, build_task(task))
    with refusal("withhold: "):
        if withhold.patterns:
            return watch_patterns(machine, withhold.patterns)
        return watch_strings(machine, withhold.strings, withhold.split_seed)
