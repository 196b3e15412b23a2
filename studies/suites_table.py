"""The `[suites.NAME]` tables of a study."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import BaseModel, Field

from slotlab.studies.errors import StudyError
from slotlab.studies.settings import Table, checked, settings_of
from slotlab.studies.task_table import build_task, changed_task
from slotlab.tasks.loops import with_length
from slotlab.tasks.machine import Machine
from slotlab.tasks.withholding import Watcher
from slotlab.training.curriculum import Curriculum
from slotlab.training.generalisation.suites import MOMENTS, Part, Suite, seen_and_withheld

KINDS = ("lengths", "noise", "withheld")
MOST_NAMED = 32
STEPS_PER_ROUND = 20  # at least, so that a stream holds several loops however long they are
Length = Annotated[int, Field(ge=1, le=2000)]
Spread = Annotated[float, Field(ge=0, le=100)]


class SuiteTable(BaseModel, frozen=True):
    task: dict[str, Any] = Field({}, description="changes to the task, for this test")
    lengths: list[Length] = Field([], max_length=32, description="lengths of the task's loop")
    noise: list[Spread] = Field([], max_length=32, description="spreads of noise on the inputs")
    withheld: bool = Field(False, description="test what was withheld, against what was seen")
    steps: int = Field(5000, ge=1, le=1_000_000, description="length of each stream")
    passes: float = Field(0.99, gt=0, le=1, description="the accuracy that passes")
    fails: float = Field(0.9, gt=0, le=1, description="withheld steps fail below this")


def each_named(section: str, tables: Table, resolve: Callable[[Table], Table]) -> Table:
    """Resolve each `[section.NAME]`. A name becomes part of a column and of a tag."""
    if len(tables) > MOST_NAMED:
        raise StudyError(f"{section} has {len(tables)} tables, and the limit is {MOST_NAMED}.")
    found = {}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise StudyError(f"{section}.{name} should be a table, headed [{section}.NAME].")
        if name == "kind" or not re.fullmatch(r"\w[\w -]{0,39}", name):
            raise StudyError(
                f"{section}.{name}: a name has up to 40 letters, digits, spaces and hyphens, "
                "and is not 'kind'."
            )
        try:
            found[name] = resolve(table)
        except StudyError as error:
            raise StudyError(f"in {section}.{name}, {error}") from None
    return found


def resolve_suites(tables: Table, task: Table, withhold: Table) -> Table:
    def resolve(table: Table) -> Table:
        noise = table.get("noise", [])
        table = table | {"noise": noise if isinstance(noise, list) else [noise]}
        own = SuiteTable(**checked(table, settings_of(SuiteTable)))
        if len(kinds := [kind for kind in KINDS if getattr(own, kind)]) > 1:
            raise StudyError(f"{kinds[0]} and {kinds[1]} need a suite each.")
        changed = changed_task(task, own.task)
        machine, usual = build_task(changed), build_task(task)
        if own.lengths and not machine.loop:
            raise StudyError(f"lengths has no meaning, since {changed['kind']} has no loop here.")
        if own.withheld and (not withhold or changed != task):
            raise StudyError("withheld needs a [withhold] table, and the study's own task.")
        if usual.blocks and machine.trial_types != usual.trial_types:
            raise StudyError("the operators must be the task's, in the same order.")
        used = {"steps", *kinds} | ({"passes"} if own.lengths else set())
        settings = own.model_dump(include=used | ({"passes", "fails"} if own.withheld else set()))
        levels = {key: sorted(set(settings[key])) for key in KINDS[:2] if key in settings}
        return settings | levels | {"task": changed}

    return each_named("suites", tables, resolve)


def build_suites(tables: Table, curriculum: Curriculum, watcher: Watcher | None) -> list[Suite]:
    """The suites of resolved tables."""
    return [
        Suite(name, list(_parts(SuiteTable(**table), curriculum, watcher)))
        for name, table in tables.items()
    ]


def suite_measures(tables: Table) -> list[str]:
    """The columns of the results that these suites fill."""
    return [
        f"suite/{name}{score}{'' if moment == 'end' else '/' + moment}"
        for name, own in tables.items()
        for score in ["", *["/seen", "/memorised"] * ("withheld" in own)]
        for moment in MOMENTS[::-1]
    ]


def _parts(own: SuiteTable, curriculum: Curriculum, watcher: Watcher | None) -> Iterator[Part]:
    machine = build_task(own.task)
    if own.withheld and watcher:
        whole = curriculum.numbered(machine)
        yield from seen_and_withheld(curriculum.machine, whole, watcher, own.steps)
    elif own.lengths:
        for length in own.lengths:
            steps = max(own.steps, STEPS_PER_ROUND * length)
            yield Part("length", curriculum.numbered(_lengthened(machine, length)), steps, length)
    elif own.noise:
        for spread in own.noise:
            yield Part("noise", curriculum.numbered(machine), own.steps, spread, spread)
    else:
        yield Part("task", curriculum.numbered(machine), own.steps)


@functools.lru_cache(maxsize=256)
def _lengthened(machine: Machine, length: int) -> Machine:
    return with_length(machine, length)
