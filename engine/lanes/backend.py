"""Runs a lowered rule on populations."""

import math
import threading
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.lanes.emit import emit
from slotlab.engine.lanes.layout import Layout
from slotlab.engine.lanes.native import Compiled, Processor
from slotlab.engine.lanes.schedule import Lowered, Rows, Schedule
from slotlab.engine.rule import Population, Steps, count, select

Matrix = NDArray[np.float32]

WORK_PER_CALL = 3_000_000  # rows × steps × groups: tens of milliseconds, so that Ctrl-C works


class Lanes:
    name = "lanes"

    def __init__(
        self, lowered: Lowered, processor: Processor | None = None, *, alone: bool = False
    ) -> None:
        self.lowered, self.processor, self.alone = lowered, processor or Processor.host(), alone
        self.together = 1 if alone else self.processor.lanes  # the learners in a group

    def hold(self, array: NDArray[Any]) -> Any:
        return array

    def load(self, population: Population) -> "LanesCohort":
        return LanesCohort(self, population)

    def repeat(self, population: Population, cases: Steps, until: str) -> tuple[Population, Steps]:
        """Trains one group of learners at a time, so that its cases stay in the cache."""
        learners, lanes = count(population), self.together
        after = {key: np.empty_like(array) for key, array in population.items()}
        records = {
            key: np.empty((count(cases), *view.shape, learners), np.float32)
            for key, view in self.lowered.records.views.items()
        }
        for members in (slice(first, first + lanes) for first in range(0, learners, lanes)):
            cohort = self.load({key: array[members] for key, array in population.items()})
            last = cohort.repeat({key: array[..., members] for key, array in cases.items()}, until)
            for key, array in cohort.arrays.items():
                after[key][members] = array
            for key, array in last.items():
                records[key][..., members] = array
        return after, records

    @cached_property
    def train(self) -> "Kernel":
        assert self.lowered.train
        return Kernel(self, self.lowered.train)

    @cached_property
    def run(self) -> "Kernel":
        return Kernel(self, self.lowered.run)


class Kernel:
    def __init__(self, engine: Lanes, schedule: Schedule) -> None:
        lowered, processor = engine.lowered, engine.processor
        if engine.alone:
            layout = Layout.alone(lowered, schedule, processor.lanes)
        else:
            layout = Layout.abreast(schedule)
        module, self._memory = emit(lowered, layout, processor)
        self.window, self._together = schedule.window, engine.together
        self.code, self._thread = Compiled(module, processor), threading.local()

    @property
    def address(self) -> int:
        """The address of the kernel's working memory. Each thread has its own."""
        local = vars(self._thread)
        if not local:
            local["memory"] = _aligned(self._memory.size, self._together)
            self._memory.fill_constants(local["memory"])
            local["address"] = local["memory"].ctypes.data
        return int(local["address"])


class LanesCohort:
    def __init__(self, engine: Lanes, population: Population) -> None:
        self._engine, self._learners = engine, count(population)
        self._groups = math.ceil(self._learners / engine.together)
        self._stride = self._groups | 1  # an odd stride spreads the rows over the cache's sets
        self._matrix, views = self._allocate(engine.lowered.population)
        self.arrays: Population = {}
        for key, array in population.items():
            if key in views:
                view = views[key]
                self.arrays[key] = view.transpose(view.ndim - 1, *range(view.ndim - 1))
                self.arrays[key][...] = array
            else:
                self.arrays[key] = array.copy()
        self._capacity = 0

    def train(self, cases: Steps) -> Steps:
        return self._advance(self._engine.train, cases)

    def run(self, cases: Steps) -> Steps:
        return self._advance(self._engine.run, cases)

    def kept(self, rows: NDArray[Any]) -> "LanesCohort":
        return self._engine.load(select(self.arrays, rows))

    def repeat(self, cases: Steps, until: str) -> Steps:
        kernel, done = self._engine.train, self.arrays[until]
        self._advance(kernel, cases)
        call = kernel.address, *self._addresses, self._stride, 0, self._groups, 1
        while np.count_nonzero(done) < self._learners:
            kernel.code.advance(*call)
        return self._records

    def _advance(self, kernel: Kernel, cases: Steps) -> Steps:
        lowered, steps = self._engine.lowered, count(cases)
        windows, rest = divmod(steps, kernel.window)
        if rest or not windows:
            raise ValueError(f"{steps} steps are not a whole number of windows of {kernel.window}")
        if steps > self._capacity:
            self._capacity = steps
            inward, self._cases = self._allocate(lowered.cases, steps)
            outward, self._records = self._allocate(lowered.records, steps)
            self._addresses = [matrix.ctypes.data for matrix in (self._matrix, inward, outward)]
        for key, view in self._cases.items():
            view[:steps] = cases[key]
        most = max(1, WORK_PER_CALL // (lowered.population.buffer.size * steps))
        for first in range(0, self._groups, most):
            last = min(first + most, self._groups)
            kernel.code.advance(
                kernel.address, *self._addresses, self._stride, first, last, windows
            )
        return {key: view[:steps].copy() for key, view in self._records.items()}

    def _allocate(self, rows: Rows, *steps: int) -> tuple[Matrix, dict[str, Matrix]]:
        """A matrix for `rows`, and each array's `[*steps, ..., learner]` view of it."""
        engine, size = self._engine, rows.buffer.size
        if engine.alone:
            matrix = _aligned(*steps, self._stride, size).swapaxes(-1, -2)
        else:
            matrix = _aligned(*steps, size, self._stride * engine.together)
        views, first = {}, 0
        for key, view in rows.views.items():
            part = matrix[..., first : first + view.index.size, : self._learners]
            views[key] = part.reshape(*steps, *view.shape, self._learners)
            first += view.index.size
        return matrix, views


def _aligned(*shape: int) -> Matrix:
    """Zeros that start on a cache line, and have two vectors to spare after them."""
    size = math.prod(shape)
    padded = np.zeros(size + 48, np.float32)
    skip = -padded.ctypes.data % 64 // 4
    return padded[skip : skip + size].reshape(shape)
