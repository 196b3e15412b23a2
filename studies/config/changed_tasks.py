"""The tasks of stages, suites and relearning tests, each a change to the study's own task."""

from collections.abc import Iterator
from typing import NamedTuple

from slotlab.studies.config.condition import Condition
from slotlab.studies.config.settings import Table
from slotlab.studies.config.tables.cascade import is_cascade
from slotlab.studies.config.tables.curriculum import Ending
from slotlab.studies.config.tables.suites import suite_streams
from slotlab.studies.config.tables.task import build_task, changes_undone
from slotlab.studies.errors import StudyError, refuse_any
from slotlab.tasks.transforms.streams import same_stream, trains_on_test_cases


class Change(NamedTuple):
    """One setting that a stage, a suite or a relearning test changes."""

    key: str  # such as "suites.longer.task.max_pairs"
    value: object
    idle: str  # why it has no effect there; empty if it has one


def check_changed_tasks(condition: Condition) -> None:
    """Refuse a stage or a test that cannot do what it says."""
    task = build_task(condition.task)
    stages = {s["name"]: build_task(s["task"]) for s in condition.curriculum.get("stages", [])}
    tests = [build_task(test["task"]) for test in condition.relearning.values()]
    for name, stage in stages.items():
        needs_rule = {
            "[withhold]": condition.withhold,
            "[relearning]": condition.relearning,
            "training.criterion_streak": condition.training.get("criterion_streak"),
            "a task that holds cases out": task.held_out is not None,
        }
        problems = {
            f"is recorded, so it cannot go with {what}": stage.recording and present
            for what, present in needs_rule.items()
        }
        refuse_any(f"the stage '{name}'", problems)
        if trains_on_test_cases(stage, task):
            raise StudyError(
                f"the stage '{name}' would train on cases that the study's task holds out to test."
            )
    if any(test.recording for test in tests):
        raise StudyError("a relearning test needs a state machine, and this task is recorded.")
    wiped = any(machine.span for machine in (task, *stages.values(), *tests))
    if wiped and is_cascade(condition.model):
        raise StudyError("a cascade learns from whole batches, so it takes no task.memory_span.")


def task_changes(condition: Condition) -> Iterator[Change]:
    """Each is judged by building the changed task without it."""
    task, cascade = condition.task, is_cascade(condition.model)
    for stage in condition.curriculum.get("stages", []):
        place = f"curriculum.stages.{stage['name']}"
        yield from _trained(place, task, stage["task"], "a stage", cascade)
        default = Ending.model_fields["criterion_epochs"].default
        if (epochs := stage.get("criterion_epochs")) not in (None, default):
            reason = "a cascade passes a stage as soon as it reaches the accuracy"
            yield Change(f"{place}.criterion_epochs", epochs, reason if cascade else "")
    for name, test in condition.relearning.items():
        yield from _trained(f"relearning.{name}", task, test["task"], "a relearning test", cascade)
    for name, suite in condition.suites.items():
        streams = suite_streams(suite, task)
        for key, without in changes_undone(task, suite["task"]):
            others = suite_streams(suite | {"task": without}, task)
            idle = all(map(same_stream, streams, others))
            idle &= not _spells_out(key, suite["task"], without)
            idle |= _asks_for_blocks(key, suite["task"])
            reason = "the suite's streams are the same without it" if idle else ""
            yield Change(f"suites.{name}.task.{key}", suite["task"][key], reason)


def _trained(place: str, task: Table, changed: Table, what: str, cascade: bool) -> Iterator[Change]:
    machine = build_task(changed)
    for key, without in changes_undone(task, changed):
        other = build_task(without)
        idle = machine.span == other.span and same_stream(machine, other)
        idle = (idle and not _spells_out(key, changed, without)) or _asks_for_blocks(key, changed)
        reason = f"{what} takes only the task's training stream, which is the same without it"
        if cascade and key in ("sweep", "block") and (machine.truth_table or machine.lesson):
            idle, reason = True, "a cascade learns from all its cases at once"
        yield Change(f"{place}.task.{key}", changed[key], reason if idle else "")


def _asks_for_blocks(key: str, changed: Table) -> bool:
    """Only the study's own task is taught in blocks. Elsewhere its parts are interleaved."""
    blocks = build_task(changed).blocks
    return key == "order" and bool(blocks and blocks.order != "interleaved")


def _spells_out(key: str, changed: Table, without: Table) -> bool:
    """Whether this is a `sequence` of all the operators, as a last stage may well have."""
    a, b = (build_task(table).blocks for table in (changed, without))
    return key == "sequence" and bool(a and b and a.sequence == b.sequence)
