"""The tasks of stages, suites and relearning tests, each a change to the study's own task."""

from collections.abc import Iterator
from typing import NamedTuple

from slotlab.studies.config.condition import Condition
from slotlab.studies.config.features import refuse_features
from slotlab.studies.config.settings import Table
from slotlab.studies.config.tables.curriculum import Ending
from slotlab.studies.config.tables.model import trainer_of
from slotlab.studies.config.tables.suites import suite_streams
from slotlab.studies.config.tables.task import build_task, changes_undone
from slotlab.studies.errors import StudyError, refuse_any
from slotlab.tasks.machine import Machine
from slotlab.tasks.task import same_stream
from slotlab.tasks.transforms.leakage import trains_on_test_cases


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
    need_machines = {
        "[withhold]": condition.withhold,
        "[relearning]": condition.relearning,
        "training.criterion_streak": condition.training.get("criterion_streak"),
        "a task that holds cases out": task.holds_out_cases,
    }
    for name, stage in stages.items():
        if not isinstance(stage, Machine):
            problems = {f"cannot go with {what}": used for what, used in need_machines.items()}
            refuse_any(f"the stage '{name}' is recorded, so it", problems)
        elif isinstance(task, Machine) and trains_on_test_cases(stage, task):
            raise StudyError(
                f"the stage '{name}' would train on cases that the study's task holds out to test."
            )
    if not all(isinstance(test, Machine) for test in tests):
        raise StudyError("a relearning test needs a state machine, and this task is recorded.")
    wiped = any(each.span for each in (task, *stages.values(), *tests))
    refuse_features({"task.memory_span": wiped}, trainer_of(condition.tables))


def task_changes(condition: Condition) -> Iterator[Change]:
    """The changes of every stage and test. Each is judged by building its task without it."""
    task, full_batch = condition.task, trainer_of(condition.tables).full_batch
    for stage in condition.curriculum.get("stages", []):
        place = f"curriculum.stages.{stage['name']}"
        yield from _trained(place, task, stage["task"], "a stage", full_batch)
        default = Ending.model_fields["criterion_epochs"].default
        if (epochs := stage.get("criterion_epochs")) not in (None, default):
            reason = "a cascade passes a stage as soon as it reaches the accuracy"
            yield Change(f"{place}.criterion_epochs", epochs, reason if full_batch else "")
    for name, test in condition.relearning.items():
        place = f"relearning.{name}"
        yield from _trained(place, task, test["task"], "a relearning test", full_batch)
    for name, suite in condition.suites.items():
        streams = suite_streams(suite, task)
        for key, without in changes_undone(task, suite["task"]):
            others = suite_streams(suite | {"task": without}, task)
            idle = all(map(same_stream, streams, others))
            idle &= not _spells_out(key, suite["task"], without)
            idle |= _asks_for_blocks(key, suite["task"])
            reason = "the suite's streams are the same without it" if idle else ""
            yield Change(f"suites.{name}.task.{key}", suite["task"][key], reason)


def _trained(
    place: str, task: Table, changed: Table, what: str, full_batch: bool
) -> Iterator[Change]:
    """The changes to a task that is trained on, as a stage's or a relearning test's is."""
    built = build_task(changed)
    for key, without in changes_undone(task, changed):
        other = build_task(without)
        idle = built.span == other.span and same_stream(built, other)
        idle = (idle and not _spells_out(key, changed, without)) or _asks_for_blocks(key, changed)
        reason = f"{what} takes only the task's training stream, which is the same without it"
        if full_batch and key in ("sweep", "block") and (built.truth_table or built.training_rows):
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
