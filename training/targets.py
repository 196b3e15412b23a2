"""The right answers of a regression, which may differ from one stage to the next."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Sample
from slotlab.tasks.task import Task, required

MOST_FORMS = 127  # a response is one signed byte


class Targets:
    """The forms that a regression task takes: each is a table of targets, and a tolerance.

    A step's `response` is the number of its form. So a step that is stored for rehearsal, or scored
    after its stage has passed, is still marked against its own targets.
    """

    def __init__(self, *tasks: Task) -> None:
        self.tasks = tasks
        forms = {_form(task): task for task in tasks}
        if len(forms) > MOST_FORMS:
            raise ValueError(f"its stages have {len(forms)} targets; the limit is {MOST_FORMS}")
        self._numbers = {form: k for k, form in enumerate(forms)}
        self._values = np.array([task.targets for task in forms.values()])
        self._tolerances = np.array([m.tolerance for m in forms.values()], np.float32)

    @staticmethod
    def of(*tasks: Task) -> "Targets | None":
        """The tasks' targets, or None if they are classification tasks."""
        return None if tasks[0].targets is None else Targets(*tasks)

    def numbered(self, task: Task) -> Task:
        """One of the tasks, with the number of its form as its response."""
        if not (number := self._numbers[_form(task)]):
            return task
        machine = required(Machine, task)
        return replace(machine, response=np.where(machine.response < 0, machine.response, number))

    def cases(self, sample: Sample) -> dict[str, NDArray[Any]]:
        """`target`, as `[step, output, learner]`, and `tolerance`, as `[step, learner]`."""
        form, symbol = np.broadcast_arrays(sample.response.clip(0), sample.symbol)
        target = self._values[form, symbol].swapaxes(1, 2)
        return {"target": target, "tolerance": self._tolerances[form]}


def _form(task: Task) -> tuple[bytes, float]:
    return np.asarray(task.targets).tobytes(), task.tolerance
