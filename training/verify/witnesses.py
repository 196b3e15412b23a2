"""The shortest failing string found so far, for each learner."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.transforms.language import Level, path
from slotlab.training.verify.nets import Floats, Nets

NO_WITNESS = 10**9  # the length that stands for no failing string


class Witness(NamedTuple):
    symbols: list[int]
    method: str


class Witnesses:
    """Each learner's shortest failing string. A step passes if its margin exceeds `threshold`."""

    def __init__(self, found: Sequence[Witness | None], threshold: float) -> None:
        self.found, self.threshold = list(found), threshold
        self.lengths = np.array([len(w.symbols) if w else NO_WITNESS for w in found])

    def failing(self, margins: Floats) -> NDArray[np.bool_]:
        return ~(margins > self.threshold)

    def add_failures(
        self, margins: Floats, length: int, string: Callable[[int, int], list[int]], method: str
    ) -> None:
        """Takes failures among `[string, learner]` final margins. `string` gives one's symbols."""
        for learner in np.flatnonzero(self.failing(margins.min(0)) & (length < self.lengths)):
            worst = int(margins[:, learner].argmin())
            self.take(int(learner), Witness(string(worst, int(learner)), method))

    def take(self, learner: int, witness: Witness) -> None:
        if len(witness.symbols) < self.lengths[learner]:
            self.found[learner], self.lengths[learner] = witness, len(witness.symbols)

    def try_all(
        self, nets: Nets, memory: Floats, leads: NDArray[np.int64], levels: list[Level], method: str
    ) -> None:
        """Tries every string of a tree. `leads` are the `[step, root]` symbols before `memory`."""
        levels = levels[: max(0, self.lengths.max() - len(leads) - 1)]
        for depth, first, records in nets.spread(memory, levels) if levels else []:

            def string(node: int, _: int, depth: int = depth, first: int = first) -> list[int]:
                root, symbols = path(levels[: depth + 1], first + node)
                return [*leads[:, root].tolist(), *symbols]

            self.add_failures(records["margin"], len(leads) + depth + 1, string, method)
