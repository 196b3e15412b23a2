"""The comparisons that a study declares."""

from collections.abc import Sequence
from typing import Literal, get_args

from pydantic import BaseModel, Field

from slotlab.studies.config.condition import Condition
from slotlab.studies.config.overrides import Cell
from slotlab.studies.config.settings import Table, checked, settings_of
from slotlab.studies.config.tables.suites import suite_measures
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.errors import StudyError, unknown
from slotlab.tasks.machine import Machine

Scored = Literal[
    "final-accuracy",
    "backward-transfer",
    "forward-transfer",
    "forgetting",
    "savings",
    "last-task-agreement",
    "last-task",
]
Measure = Literal["solved", "criterion", "last-stage", "plateau", "ay-errors", "bx-errors", Scored]
VERDICTS = ("not-refuted", "not-refuted-trained")
NEED_TURNS = ("backward-transfer", "forward-transfer", "forgetting", "savings", "last-task")


class Contrast(BaseModel, frozen=True):
    condition: str = Field(description="the condition of interest")
    against: str = Field(description="the condition that it is compared with")
    relative_to: tuple[str, ...] = Field((), description="another such pair, for an interaction")
    measure: str = Field("solved", description="what to compare")
    name: str = Field("", max_length=200, description="a named contrast is part of the answer")


def resolve_contrasts(
    tables: Sequence[Table], arms: Sequence[Cell], conditions: Sequence[Condition], verified: bool
) -> list[Contrast]:
    by_name = {condition.name: condition for condition in conditions}
    contrasts = list(dict.fromkeys(found for table in tables for found in _expanded(table, arms)))
    for contrast in contrasts:
        if contrast.measure in VERDICTS and not verified:
            raise StudyError(f"a contrast measures {contrast.measure}, which needs [verify].")
        for name in (contrast.condition, contrast.against, *contrast.relative_to):
            _check_measure(contrast.measure, by_name[name])
    return contrasts


def _expanded(table: Table, arms: Sequence[Cell]) -> list[Contrast]:
    """A contrast between named conditions is made at each point of the grid."""
    contrast = Contrast(**checked(table, settings_of(Contrast), "contrasts."))
    if len(contrast.relative_to) not in (0, 2):
        raise StudyError("contrasts.relative_to takes two conditions: one, and what it is against.")
    names = contrast.condition, contrast.against, *contrast.relative_to
    if names[0] == names[1] or names[:2] == names[2:]:
        raise StudyError(f"a contrast compares '{contrast.condition}' with itself.")
    sides = [[arm for arm in arms if name and name in (arm.name, arm.condition)] for name in names]
    if [] in sides:
        known = [arm.name for arm in arms if arm.name]
        raise unknown("condition in contrasts:", names[sides.index([])], known)
    found, points = [], max(sides, key=len)
    if any(side[1:] and [a.point for a in side] != [a.point for a in points] for side in sides):
        raise StudyError(
            f"the contrast of '{contrast.condition}' is between conditions with different grids. "
            "Give their full names."
        )
    for k, arm in enumerate(points):
        a, b, *rest = (side[k % len(side)].name for side in sides)
        name = (
            ", ".join([contrast.name, arm.point]) if contrast.name and points[1:] else contrast.name
        )
        if a != b:
            changes = {"condition": a, "against": b, "relative_to": tuple(rest), "name": name}
            found.append(contrast.model_copy(update=changes))
    return found


def metrics_of(machine: Machine) -> list[str]:
    if machine.predicts:
        return ["divergence", "test-accuracy"]
    kind = "accuracy" if machine.targets is None else "rmse"
    return [f"test-{kind}", f"train-{kind}"] if machine.lesson else ["test-accuracy"]


def _check_measure(measure: str, condition: Condition) -> None:
    machine = build_task(condition.task)
    known = [*get_args(Measure), *VERDICTS, *suite_measures(condition.suites), *metrics_of(machine)]
    if measure in ("solved", "criterion", "last-stage") and (machine.lesson or machine.predicts):
        raise StudyError(
            f"nothing solves the task of '{condition.name}', so its contrast needs a measure: "
            f"{', '.join(metrics_of(machine))}."
        )
    known += [f"relearning/{name}" for name in condition.relearning]
    if measure not in known:
        raise unknown(f"measure for '{condition.name}' in contrasts:", measure, known)
    lead = f"a contrast measures {measure} in '{condition.name}', "
    tracked = condition.analysis["track"] if condition.analysis["seeds"] else []
    if measure in get_args(Scored) and not (
        condition.curriculum or build_task(condition.task).blocks
    ):
        raise StudyError(lead + "which has no stages.")
    if measure in NEED_TURNS and condition.stages().task_of[-1] < 0:
        raise StudyError(lead + "whose tasks are interleaved.")
    if measure == "plateau" and not tracked:
        raise StudyError(lead + "which needs analysis.track, and analysis.seeds of 1 or more.")
    if measure in ("ay-errors", "bx-errors"):
        if not build_task(condition.task).metrics:
            raise StudyError(lead + "whose task has no such trials.")
        if "errors" not in tracked:
            raise StudyError(lead + 'which needs "errors" in analysis.track.')
