"""The `[curriculum]` table of a study."""

from collections import Counter
from typing import Any

from pydantic import BaseModel, Field

from slotlab.studies.config.settings import Table, parsed, refusal, within
from slotlab.studies.config.tables.task import build_task, changed_task
from slotlab.studies.errors import StudyError, choose, unknown
from slotlab.tasks import CURRICULA
from slotlab.tasks.machine import Machine
from slotlab.tasks.task import Task
from slotlab.tasks.transforms.withholding import Watcher, restricted
from slotlab.training.curriculum import FINAL, Curriculum, Order, Stage

MOST_STAGES = 200
CRITERION = ("criterion_epochs", "accuracy")


class Ending(BaseModel, frozen=True):
    """When a stage is left. What a stage does not say, it takes from the curriculum."""

    epochs: int | None = Field(None, ge=1, description="a fixed length, in place of a criterion")
    criterion_epochs: int = Field(2, ge=1, description="good epochs in a row that pass a stage")
    accuracy: float = Field(1.0, gt=0, le=1, description="the accuracy of a good epoch")


class CurriculumTable(Ending, frozen=True):
    stages: Any = Field([], description="a list of stages, or a shipped curriculum's name")
    order: Order = Field("given", description="given, reversed, shuffled or mixed")
    drop: list[str] = Field([], description="stages or sub-tasks to leave out")


class StageTable(Ending, frozen=True):
    name: str = Field("", max_length=100, description="its number, if absent")
    subtask: str = Field("", description="stages that share one count as one task")
    task: dict[str, Any] = Field({}, description="changes to the task, for this stage")


def resolve_curriculum(table: Table, task: Table, training: Table) -> Table:
    """The order, and the stages with every setting spelt out. It is empty if there are none."""
    written = parsed(CurriculumTable, table, "curriculum.")
    usual = _ending(written, {key: getattr(written, key) for key in CRITERION}, "curriculum.")
    listed = _stage_tables(written.stages, task)
    stages = [_stage(number, stage, task, usual) for number, stage in enumerate(listed, 1)]
    names = [stage["name"] for stage in stages]
    if repeated := [name for name in names if name == FINAL or names.count(name) > 1]:
        whose = "the study's own task" if repeated[0] == FINAL else "another stage"
        raise StudyError(f"a stage is named '{repeated[0]}', which is the name of {whose}.")
    known = dict.fromkeys([*names, *(stage["subtask"] for stage in stages)])
    if stages and (strays := [name for name in written.drop if name not in known]):
        raise unknown("stage in curriculum.drop:", strays[0], known)
    stages = [stage for stage in stages if not {stage["name"], stage["subtask"]} & {*written.drop}]
    if not stages:
        return {}
    if (blocks := build_task(task).blocks) and blocks.order != "interleaved":
        raise StudyError(
            "the task's blocks are stages already, so it takes no curriculum. "
            'To write the stages yourself, set task.order = "interleaved".'
        )
    if (least := sum(map(_length, stages))) >= training["max_epochs"]:
        raise StudyError(
            f"the curriculum cannot end: its stages take at least {least:,} epochs, which leaves "
            f"none of training.max_epochs ({training['max_epochs']:,}) for the task itself."
        )
    return {"order": written.order, "stages": stages}


def build_curriculum(
    table: Table, task: Task, epoch_steps: int, watcher: Watcher | None = None
) -> Curriculum:
    """The curriculum of a resolved table, or of a task in blocks, less whatever is withheld."""

    def shown(task: Task, name: str) -> Task:
        if not (watcher and isinstance(task, Machine)):  # a recorded stage is refused later
            return task
        with refusal(f"withhold: in {name}, "):
            return restricted(task, watcher, bool(table))

    task = shown(task, "the task")
    if (blocks := task.blocks) and blocks.order != "interleaved":
        stages, met = [], Counter[str]()
        for name, steps in zip(blocks.sequence, blocks.steps, strict=True):
            met[name] += 1
            label = f"{name} ({met[name]})" if met[name] > 1 else name
            stages.append(Stage(label, name, blocks.parts[name], steps // epoch_steps, 0))
        return Curriculum(task, stages, "shuffled" if blocks.order == "shuffled" else "given")
    stages = []
    for stage in table.get("stages", []):
        name, accuracy = stage["name"], stage.get("accuracy", 0)
        taught = shown(build_task(stage["task"]), f"the stage '{name}'")
        stages.append(Stage(name, stage["subtask"], taught, _length(stage), accuracy))
    return Curriculum(task, stages, table.get("order", "given"))


def _stage_tables(stages: Any, task: Table) -> list[Table]:
    if isinstance(stages, str):
        name = choose("curriculum", stages, CURRICULA)
        with refusal(f"the curriculum '{name}': "):
            return CURRICULA[name](task)
    if not isinstance(stages, list) or not all(isinstance(stage, dict) for stage in stages):
        raise StudyError(
            "curriculum.stages should be a list of tables, each headed [[curriculum.stages]], "
            f"or one of {', '.join(CURRICULA)}."
        )
    if len(stages) > MOST_STAGES:
        raise StudyError(f"the curriculum has {len(stages):,} stages; the limit is {MOST_STAGES}.")
    return stages


def _stage(number: int, table: Table, task: Table, usual: Table) -> Table:
    with within(f"stage {number} of the curriculum"):
        written = parsed(StageTable, table)
        name = written.name.strip() or f"stage {number}"
        settings = changed_task(task, written.task)
        ending = _ending(written, usual, "")
    return {"name": name, "subtask": written.subtask or name, **ending, "task": settings}


def _ending(written: Ending, usual: Table, prefix: str) -> Table:
    given = {key: getattr(written, key) for key in CRITERION if key in written.model_fields_set}
    if written.epochs and given:
        raise StudyError(
            f"{prefix}epochs is a fixed length and {prefix}{min(given)} is a criterion. Give one."
        )
    if written.epochs:
        return {"epochs": written.epochs}
    inherited = {key: usual.get(key, getattr(written, key)) for key in CRITERION}
    return inherited | given if given else usual


def _length(stage: Table) -> int:
    return int(stage.get("epochs") or stage["criterion_epochs"])
