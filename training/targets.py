"""The right answers of a regression, which may differ from one stage to the next."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Sample

MOST_FORMS = 127  # a response is one signed byte


class Targets:
    """The forms that a regression task takes: each is a table of targets, and a tolerance.

    A step's `response` is the number of its form. So a step that is stored for rehearsal, or scored
    after its stage has passed, is still marked against its own targets.
    """

    def __init__(self, *machines: Machine) -> None:
        self.machines = machines
        forms = {_form(machine): machine for machine in machines}
        if len(forms) > MOST_FORMS:
            raise ValueError(f"its stages have {len(forms)} targets; the limit is {MOST_FORMS}")
        self._numbers = {form: k for k, form in enumerate(forms)}
        self._values = np.array([machine.targets for machine in forms.values()])
        self._tolerances = np.array([m.tolerance for m in forms.values()], np.float32)

    @staticmethod
    def of(*machines: Machine) -> "Targets | None":
        """None for tasks of classification."""
        return None if machines[0].targets is None else Targets(*machines)

    def numbered(self, machine: Machine) -> Machine:
        """One of the machines, with the number of its form as its response."""
        if not (number := self._numbers[_form(machine)]):
            return machine
        return replace(machine, response=np.where(machine.response < 0, machine.response, number))

    def cases(self, sample: Sample) -> dict[str, NDArray[Any]]:
        """`target`, as `[step, output, learner]`, and `tolerance`, as `[step, learner]`."""
        form, symbol = np.broadcast_arrays(sample.response.clip(0), sample.symbol)
        target = self._values[form, symbol].swapaxes(1, 2)
        return {"target": target, "tolerance": self._tolerances[form]}


def _form(machine: Machine) -> tuple[bytes, float]:
    return np.asarray(machine.targets).tobytes(), machine.tolerance
