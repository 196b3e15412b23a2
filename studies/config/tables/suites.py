"""The `[suites.NAME]` tables of a study."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import BaseModel, Field

from slotlab.studies.config.settings import Table, parsed, within
from slotlab.studies.config.tables.task import build_task, changed_task, changes_undone
from slotlab.studies.errors import StudyError
from slotlab.tasks.machine import Machine
from slotlab.tasks.task import Task, required, same_stream
from slotlab.tasks.transforms.loops import with_length
from slotlab.tasks.transforms.withholding import Watcher
from slotlab.training.curriculum import Curriculum
from slotlab.training.suites import Part, Suite, seen_and_withheld
from slotlab.training.tables.results import MOMENTS

KINDS = ("lengths", "noise", "withheld")
MOST_NAMED = 32
STEPS_PER_LENGTH = 20  # at least, so that a stream holds several loops however long they are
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
        with within(f"{section}.{name}"):
            found[name] = resolve(table)
    return found


def resolve_suites(tables: Table, task: Table, withhold: Table) -> Table:
    def resolve(table: Table) -> Table:
        noise = table.get("noise", [])
        table = table | {"noise": noise if isinstance(noise, list) else [noise]}
        suite = parsed(SuiteTable, table)
        if len(kinds := [kind for kind in KINDS if getattr(suite, kind)]) > 1:
            raise StudyError(f"{kinds[0]} and {kinds[1]} need a suite each.")
        changed = changed_task(task, suite.task)
        tested, usual = build_task(changed), build_task(task)
        if suite.lengths and not (isinstance(tested, Machine) and tested.loop):
            raise StudyError(f"lengths has no meaning, since {changed['kind']} has no loop here.")
        if suite.withheld and (not withhold or changed != task):
            raise StudyError("withheld needs a [withhold] table, and the study's own task.")
        if usual.blocks and tested.trial_types != usual.trial_types:
            raise StudyError("the operators must be the task's, in the same order.")
        limits = ["passes", "fails"] if suite.withheld else ["passes"] if suite.lengths else []
        for key, needs in (("passes", "lengths or withheld"), ("fails", "withheld")):
            if key not in limits and getattr(suite, key) != SuiteTable.model_fields[key].default:
                raise StudyError(f"{key} would have no effect, since it needs {needs}.")
        settings = suite.model_dump(include={"steps", *kinds, *limits})
        levels = {key: sorted(set(settings[key])) for key in KINDS[:2] if key in settings}
        return settings | levels | {"task": changed}

    return each_named("suites", tables, resolve)


def build_suites(
    tables: Table, task: Table, curriculum: Curriculum, watcher: Watcher | None
) -> list[Suite]:
    return [
        Suite(name, list(_parts(SuiteTable(**table), task, curriculum, watcher)))
        for name, table in tables.items()
    ]


def suite_measures(tables: Table) -> list[str]:
    """The columns of the results that these suites fill."""
    return [
        f"suite/{name}{score}{'' if moment == 'end' else '/' + moment}"
        for name, suite in tables.items()
        for score in ["", *(["/seen", "/memorised"] if "withheld" in suite else [])]
        for moment in MOMENTS[::-1]
    ]


def suite_streams(table: Table, task: Table) -> list[Task]:
    """The tasks that a resolved suite draws from: one, or one for each of its lengths."""
    tested = _drawn_from(table["task"], task)
    return [_lengthened(tested, length) for length in table.get("lengths", [])] or [tested]


def _drawn_from(changed: Table, task: Table) -> Task:
    """The training stream, unless a change such as `test_pairs` bears on the test's alone."""
    tested = build_task(changed)
    if tested.holds_out_cases:
        for _, without in changes_undone(task, changed):
            other = build_task(without)
            if same_stream(tested, other) and not same_stream(tested.for_test(), other.for_test()):
                return tested.for_test()
    return tested


def _parts(
    suite: SuiteTable, task: Table, curriculum: Curriculum, watcher: Watcher | None
) -> Iterator[Part]:
    tested = _drawn_from(suite.task, task)
    if suite.withheld and watcher:
        trained, whole = required(Machine, curriculum.task), required(Machine, tested)
        yield from seen_and_withheld(trained, curriculum.numbered(whole), watcher, suite.steps)
    elif suite.lengths:
        for length in suite.lengths:
            steps = max(suite.steps, STEPS_PER_LENGTH * length)
            yield Part("length", curriculum.numbered(_lengthened(tested, length)), steps, length)
    elif suite.noise:
        for spread in suite.noise:
            yield Part("noise", curriculum.numbered(tested), suite.steps, spread, spread)
    else:
        yield Part("task", curriculum.numbered(tested), suite.steps)


@functools.lru_cache(maxsize=256)
def _lengthened(task: Task, length: int) -> Task:
    return with_length(required(Machine, task), length)
