"""A task with loops of another length than in training."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine
from slotlab.tasks.transforms.product import product


def with_length(machine: Machine, length: int) -> Machine:
    """The task with exactly `length` rounds in every loop."""
    assert machine.loop
    going_on, ending = (table > 0 for table in machine.loop[1:])
    counted, rounds = _counted(machine, length, going_on, ending)
    assert counted.loop
    chosen = np.where(rounds[:, None] < length, *counted.loop[1:])
    return replace(counted, probability=chosen, held_out=None, loop=None)


def unbounded(machine: Machine) -> Machine:
    """A machine that evenly draws the task's training and test strings, with loops of 1 or more."""
    legal = (machine.probability + machine.for_test().probability) > 0
    if machine.loop:
        going_on, ending = (table > 0 for table in machine.loop[1:])
        if ((going_on | ending) & ~legal).any():
            early, late = legal | going_on, legal | going_on | ending
            machine = replace(machine, probability=early.astype(float), held_out=late.astype(float))
            machine, rounds = _counted(machine, 1, early, late)
            chances = np.where(rounds[:, None], machine.for_test().probability, machine.probability)
            legal = chances > 0
    evenly = legal / legal.sum(1, keepdims=True)
    return replace(machine, probability=evenly, held_out=None, loop=None)


def _counted(
    machine: Machine, most: int, early: NDArray[np.bool_], late: NDArray[np.bool_]
) -> tuple[Machine, NDArray[np.int64]]:
    """The machine with a counter of rounds that stops at `most`, and each state's count.

    `early` marks the legal transitions below that count, and `late` marks those at it.
    """
    assert machine.loop
    going_on, ending = (table > 0 for table in machine.loop[1:])
    rounds, ends = going_on & ~ending, ending & ~going_on

    def move(state: int, count: int) -> list[int]:
        after = np.minimum(count + rounds[state], most) * ~ends[state]
        return list(np.where((early if count < most else late)[state], after, -1).tolist())

    return product(machine, move)
