"""The comparisons that a study declares."""

from collections.abc import Callable, Sequence

from pydantic import BaseModel, Field

from slotlab.studies.config.condition import Condition
from slotlab.studies.config.overrides import Cell
from slotlab.studies.config.settings import Table, parsed
from slotlab.studies.config.tables.suites import suite_measures
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.errors import StudyError, unknown
from slotlab.tasks.task import Task
from slotlab.training.tables.measures import MEASURES, Need, measure_named

# For each need of a measure or a score, whether a condition meets it.
MEETS: dict[Need, Callable[[Condition], object]] = {
    "solvable": lambda c: build_task(c.task).solvable,
    "stages": lambda c: c.curriculum or build_task(c.task).blocks,
    "turns": lambda c: c.stages().task_of[-1] >= 0,
    "tracking": lambda c: c.analysis["seeds"] and c.analysis["track"],
    "context trials": lambda c: build_task(c.task).metrics,
    "tracked errors": lambda c: c.analysis["seeds"] and "errors" in c.analysis["track"],
    "streak": lambda c: c.training.get("criterion_streak"),
    "validation rows": lambda c: build_task(c.task).validation_rows,
    "next words": lambda c: build_task(c.task).predicts,
}
UNMET: dict[Need, str] = {
    "stages": "which has no stages",
    "turns": "whose tasks are interleaved",
    "tracking": "which needs analysis.track, and analysis.seeds of 1 or more",
    "context trials": "whose task has no such trials",
    "tracked errors": 'which needs "errors" in analysis.track',
}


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
        measure = MEASURES.get(contrast.measure)
        if measure and "verify" in measure.needs and not verified:
            raise StudyError(f"a contrast measures {contrast.measure}, which needs [verify].")
        for name in (contrast.condition, contrast.against, *contrast.relative_to):
            _check_measure(contrast.measure, by_name[name])
    return contrasts


def _expanded(table: Table, arms: Sequence[Cell]) -> list[Contrast]:
    """One contrast for each point of the grid at which its conditions are run."""
    contrast = parsed(Contrast, table, "contrasts.")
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
        name = f"{contrast.name}, {arm.point}" if contrast.name and points[1:] else contrast.name
        if a != b:
            changes = {"condition": a, "against": b, "relative_to": tuple(rest), "name": name}
            found.append(contrast.model_copy(update=changes))
    return found


def _metrics(task: Task) -> list[str]:
    if task.predicts:
        return ["divergence", "test-accuracy"]
    kind = "rmse" if task.regression else "accuracy"
    return [f"test-{kind}", f"train-{kind}"] if task.training_rows else ["test-accuracy"]


def _check_measure(name: str, condition: Condition) -> None:
    metrics = _metrics(build_task(condition.task))
    known = [key for key, measure in MEASURES.items() if "metric" not in measure.needs]
    known += [*suite_measures(condition.suites), *metrics]
    known += [f"relearning/{test}" for test in condition.relearning]
    if name not in known:
        raise unknown(f"measure for '{condition.name}' in contrasts:", name, known)
    for need in measure_named(name).needs:
        if need == "solvable" and not MEETS[need](condition):
            raise StudyError(
                f"nothing solves the task of '{condition.name}', so its contrast needs a measure: "
                f"{', '.join(metrics)}."
            )
        if need in UNMET and not MEETS[need](condition):
            raise StudyError(f"a contrast measures {name} in '{condition.name}', {UNMET[need]}.")
