"""The shortest failing string found so far, for each learner."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.transforms.language import Level, path
from slotlab.training.verify.nets import Floats, Nets

NONE = 10**9  # in place of a length


class Witness(NamedTuple):
    symbols: list[int]
    method: str


class Witnesses:
    """A step fails unless its margin is above `bar`."""

    def __init__(self, found: Sequence[Witness | None], bar: float) -> None:
        self.found, self.bar = list(found), bar
        self.lengths = np.array([len(own.symbols) if own else NONE for own in found])

    def failing(self, margins: Floats) -> NDArray[np.bool_]:
        return ~(margins > self.bar)

    def offer(
        self, margins: Floats, length: int, string: Callable[[int, int], list[int]], method: str
    ) -> None:
        """`margins` end `[string, learner]` strings of this length. `string` spells one out."""
        for learner in np.flatnonzero(self.failing(margins.min(0)) & (length < self.lengths)):
            worst = int(margins[:, learner].argmin())
            self.take(int(learner), Witness(string(worst, int(learner)), method))

    def take(self, learner: int, witness: Witness) -> None:
        if len(witness.symbols) < self.lengths[learner]:
            self.found[learner], self.lengths[learner] = witness, len(witness.symbols)

    def try_all(
        self, nets: Nets, memory: Floats, leads: NDArray[np.int64], levels: list[Level], method: str
    ) -> None:
        """Every string of a tree. `leads` are the `[step, root]` symbols that led to `memory`."""
        levels = levels[: max(0, self.lengths.max() - len(leads) - 1)]
        for depth, first, records in nets.spread(memory, levels) if levels else []:

            def string(node: int, _: int, depth: int = depth, first: int = first) -> list[int]:
                root, symbols = path(levels[: depth + 1], first + node)
                return [*leads[:, root].tolist(), *symbols]

            self.offer(records["margin"], len(leads) + depth + 1, string, method)
