"""A task with few enough cases to ask them all."""

import random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FEWEST_CASES = 64


class Section(NamedTuple):
    lead: tuple[int, ...]  # symbols that come once, before the cases
    cases: list[tuple[int, ...]]  # each is answered at its last symbol


class TruthTable(NamedTuple):
    sections: list[Section]
    names: list[str]  # of each section's cases

    def passes(self, recurrent: bool) -> int:
        """How often each case is asked. A recurrent net meets it after several different cases."""
        return max(1, FEWEST_CASES // len(self.names)) if recurrent else 1

    def steps(self, recurrent: bool) -> int:
        return len(self.script(self.passes(recurrent))[0])

    def script(self, passes: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The symbols, and the case that each belongs to.

        The first pass is in order and the rest are shuffled.
        """
        draw, steps = random.Random(0).random, []
        for section in self.sections:
            order = list(range(len(section.cases)))
            steps += [(symbol, 0) for symbol in section.lead]
            for _ in range(passes):
                steps += [(symbol, k) for k in order for symbol in section.cases[k]]
                order.sort(key=lambda _: draw())
        symbols, cases = np.array(steps).T
        return symbols, cases
