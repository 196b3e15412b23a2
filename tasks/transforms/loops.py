"""A task with loops of another length than in training."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine
from slotlab.tasks.transforms.product import product


def with_length(machine: Machine, length: int) -> Machine:
    """Every loop has exactly this many rounds."""
    assert machine.loop
    going_on, ending = (table > 0 for table in machine.loop[1:])
    counted, rounds = _counted(machine, length, going_on, ending)
    assert counted.loop
    chosen = np.where(rounds[:, None] < length, *counted.loop[1:])
    return replace(counted, probability=chosen, held_out=None, loop=None)


def unbounded(machine: Machine) -> Machine:
    """It draws all that the task trains or tests on, and loops of any length from 1, evenly."""
    legal = (machine.probability + machine.for_test().probability) > 0
    if machine.loop:
        going_on, ending = (table > 0 for table in machine.loop[1:])
        if ((going_on | ending) & ~legal).any():
            early, late = legal | going_on, legal | going_on | ending
            machine = replace(machine, probability=early.astype(float), held_out=late.astype(float))
            machine, rounds = _counted(machine, 1, early, late)
            legal = (
                np.where(rounds[:, None], machine.for_test().probability, machine.probability) > 0
            )
    evenly = legal / legal.sum(1, keepdims=True)
    return replace(machine, probability=evenly, held_out=None, loop=None)


def _counted(
    machine: Machine, most: int, early: NDArray[np.bool_], late: NDArray[np.bool_]
) -> tuple[Machine, NDArray[np.int64]]:
    """With a count of rounds, up to `most`. The masks are what may come before that, and then."""
    assert machine.loop
    going_on, ending = (table > 0 for table in machine.loop[1:])
    rounds, ends = going_on & ~ending, ending & ~going_on

    def move(state: int, count: int) -> list[int]:
        after = np.minimum(count + rounds[state], most) * ~ends[state]
        return list(np.where((early if count < most else late)[state], after, -1).tolist())

    return product(machine, move)
