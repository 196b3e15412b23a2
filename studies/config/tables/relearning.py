"""The `[relearning.NAME]` tables of a study."""

from typing import Any

from pydantic import BaseModel, Field

from slotlab.studies.config.settings import Table, parsed
from slotlab.studies.config.tables.suites import each_named
from slotlab.studies.config.tables.task import build_task, changed_task
from slotlab.studies.errors import StudyError
from slotlab.tasks.machine import Machine
from slotlab.tasks.task import required
from slotlab.tasks.transforms.swaps import gives_away
from slotlab.training.curriculum import Curriculum


class RelearningTable(BaseModel, frozen=True):
    task: dict[str, Any] = Field({}, description='changes to the task, such as swap = ["1 2"]')
    shown_before: bool = Field(False, description="an earlier stage may show this rule")


def resolve_relearning(tables: Table, task: Table, curriculum: Curriculum) -> Table:
    def resolve(table: Table) -> Table:
        settings = parsed(RelearningTable, table)
        if (changed := changed_task(task, settings.task)) == task:
            raise StudyError('the task is unchanged. Change it, as with task.swap = ["1 2"].')
        usual, test = build_task(task), build_task(changed)
        for stage in [] if settings.shown_before else curriculum.stages:
            shown = stage.task
            if not isinstance(shown, Machine) or not isinstance(test, Machine):
                continue  # a recorded stage or test is refused later
            if string := gives_away(shown, required(Machine, usual), test):
                answer = shown.answers(shown.read(string))[-1]
                raise StudyError(
                    f"the stage '{stage.name}' has already shown this rule: it teaches {answer} "
                    f"at the end of {string}. If that is meant, set shown_before = true."
                )
        return {"task": changed, "shown_before": settings.shown_before}

    return each_named("relearning", tables, resolve)
