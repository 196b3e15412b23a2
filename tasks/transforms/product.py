"""A machine run beside a second automaton, such as a counter, as one machine."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine

MOST_TRANSITIONS = 5_000_000


def product(
    machine: Machine, move: Callable[[int, int], Sequence[int]], start: int = 0
) -> tuple[Machine, NDArray[np.int64]]:
    """The joint machine, and the second automaton's state in each of its states.

    `move(state, other)` gives that automaton's next state for each symbol. Where it gives -1, the
    symbol must never be drawn.
    """
    pairs, numbers, rows = [(0, start)], {(0, start): 0}, []
    following = machine.following.tolist()
    for state, other in pairs:
        targets = list(zip(following[state], move(state, other), strict=True))
        for pair in targets:
            if pair[1] >= 0 and pair not in numbers:
                numbers[pair] = len(pairs)
                pairs.append(pair)
        rows.append([numbers.get(pair, 0) for pair in targets])
        if len(pairs) * len(targets) > MOST_TRANSITIONS:
            raise ValueError(
                f"its machine would pass the limit of {MOST_TRANSITIONS:,} transitions"
            )
    states, others = np.array(pairs).T
    return replace(machine.at(states), following=np.array(rows, np.int32), truth_table=None), others
