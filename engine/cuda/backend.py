"""Runs a lowered rule on populations that stay on a device."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from slotlab.engine.cuda import kernel
from slotlab.engine.cuda.arrays import DeviceArray, uploaded
from slotlab.engine.cuda.check import require_same
from slotlab.engine.cuda.devices import Device
from slotlab.engine.cuda.matrix import Fields, Matrix
from slotlab.engine.cuda.plan import Placement, Team
from slotlab.engine.cuda.teams import Teams
from slotlab.engine.lanes.backend import Lanes
from slotlab.engine.lanes.layout import Layout
from slotlab.engine.lanes.memory import Memory
from slotlab.engine.lanes.schedule import Lowered, Rows
from slotlab.engine.rule import Population, Steps, count, select

CHECKED_LEARNERS, CHECKED_WINDOWS, CHECKED_STEPS = 16, 2, 16
WORKING_SHARE = 0.25  # of the free memory, that a kernel's tapes may take
GOOD_ENOUGH = 1.4  # times the cycles of the best team
REPEATS = 8  # windows in a launch, between looks at who is done


class Cuda:
    """It has the name of lanes, whose bits it gives."""

    name = "lanes"

    def __init__(self, lanes: Lanes, device: Device, team: Team | None = None) -> None:
        """`lanes` is what it is compared with. With no `team`, it chooses one for each cohort."""
        self.lanes, self.lowered, self.device, self.team = lanes, lanes.lowered, device, team
        self._kernels: dict[bool, Kernels] = {}

    def hold(self, array: NDArray[Any]) -> Any:
        return DeviceArray.of(array, self.device)

    def load(self, population: Population) -> "CudaCohort":
        """Besides what the rule sees, the arrays that come from `hold` stay on the device."""
        views = self.lowered.population.views
        fields = {k: (v.shape, np.dtype(np.float32)) for k, v in views.items()}
        fields |= {
            key: (array.shape[1:], array.dtype)
            for key, array in population.items()
            if isinstance(array, DeviceArray) and key not in views
        }
        rest = {k: None if k in fields else array.copy() for k, array in population.items()}
        return CudaCohort(self, Matrix.of(Fields(fields), population, self.device), rest)

    def repeat(self, population: Population, cases: Steps, until: str) -> tuple[Population, Steps]:
        cohort = self.load(population)
        records = cohort.repeat(cases, until)
        return select(cohort.arrays, np.arange(count(population))), records

    def kernel(self, learns: bool, learners: int) -> "Kernel":
        if learns not in self._kernels:
            self._kernels[learns] = Kernels(self.lowered, learns, self.device)
        kernels = self._kernels[learns]
        return kernels.of(self.team) if self.team else kernels.for_cohort(learners)


class Kernels:
    """Of one schedule."""

    def __init__(self, lowered: Lowered, learns: bool, device: Device) -> None:
        schedule = lowered.train if learns else lowered.run
        assert schedule
        self.lowered, self.device, self.layout = lowered, device, Layout.abreast(schedule)
        self.memory = Memory(lowered, self.layout)
        self.teams = Teams(self.layout, self.memory, device)
        self._compiled: dict[Team, Kernel] = {}

    def for_cohort(self, learners: int) -> "Kernel":
        """Compiling takes about a second, so one that is nearly as good as the best will do."""
        cycles = functools.partial(self.teams.cycles, learners=learners)
        best = self.teams.best(learners)
        known = min(self._compiled, key=cycles, default=best)
        return self.of(known if cycles(known) <= GOOD_ENOUGH * cycles(best) else best)

    def of(self, team: Team) -> "Kernel":
        if team not in self._compiled:
            self._compiled[team] = Kernel(self, team)
        return self._compiled[team]


class Kernel:
    def __init__(self, kernels: Kernels, team: Team) -> None:
        lowered, layout, device = kernels.lowered, kernels.layout, kernels.device
        self.team, self.window, self.records = team, layout.window, lowered.records.buffer.size
        self.places = places = Placement(layout, kernels.memory, team, device.shared_bytes)
        self.launch = device.compile(lambda kind: kernel.emit(kind, lowered, layout, team, places))
        room = WORKING_SHARE * device.free_bytes() / (4 * team.learners * places.global_size + 1)
        self.most_blocks = max(1, min(self.launch.most_blocks, int(room)))
        self.checked = False

    def advance(self, matrix: Matrix, cases: Tensor, repeats: int = 0) -> Tensor:
        """Queue each window of the cases in turn, or so many `repeats` of the only one."""
        learners, row_length = matrix.tensor.shape
        blocks = min(math.ceil(learners / self.team.learners), self.most_blocks)
        memory = cases.new_empty(blocks * self.team.learners * self.places.global_size)
        records = cases.new_empty(len(cases), self.records, learners)
        addresses = [tensor.data_ptr() for tensor in (memory, matrix.tensor, cases, records)]
        windows = (repeats, 0) if repeats else (len(cases) // self.window, self.window)
        if blocks:
            self.launch(blocks, [*addresses, learners, row_length, *windows])
        matrix.written()
        return records


class CudaCohort:
    """Records stay on the device if any of their cases was there."""

    def __init__(self, engine: Cuda, matrix: Matrix, arrays: dict[str, Any]) -> None:
        """`arrays` has every name of the population. Those that the matrix has come from there."""
        self._engine, self.matrix, held = engine, matrix, matrix.arrays()
        self.arrays: Population = {key: held.get(key, array) for key, array in arrays.items()}
        self._kernels: dict[bool, Kernel] = {}

    def train(self, cases: Steps) -> Steps:
        return self._advance(True, cases)

    def run(self, cases: Steps) -> Steps:
        return self._advance(False, cases)

    def kept(self, rows: NDArray[Any]) -> "CudaCohort":
        fields = self.matrix.fields.kinds
        rest = {key: None if key in fields else array[rows] for key, array in self.arrays.items()}
        return CudaCohort(self._engine, self.matrix.kept(rows), rest)

    def twin(self) -> "CudaCohort":
        """It has what is on the device, in the same memory, and nothing else but the seeds."""
        matrix = Matrix(self.matrix.fields, self.matrix.tensor, self.matrix.device)
        return CudaCohort(self._engine, matrix, matrix.arrays() | {"seed": self.arrays["seed"]})

    def repeat(self, cases: Steps, until: str) -> Steps:
        kernel, packed = self._prepared(True, cases)
        records = kernel.advance(self.matrix, packed, REPEATS)
        while not self.arrays[until].all():
            records = kernel.advance(self.matrix, packed, REPEATS)
        return _unpacked(records.cpu().numpy(), self._engine.lowered.records)

    def _advance(self, learns: bool, cases: Steps) -> Steps:
        kernel, packed = self._prepared(learns, cases)
        records, rows = kernel.advance(self.matrix, packed), self._engine.lowered.records
        if any(isinstance(array, DeviceArray) for array in cases.values()):
            return _unpacked(DeviceArray(records, self.matrix.device), rows)
        return _unpacked(records.cpu().numpy(), rows)

    def _prepared(self, learns: bool, cases: Steps) -> tuple[Kernel, Tensor]:
        """The kernel, once it has passed its check, and the cases as it takes them."""
        engine, steps, learners = self._engine, count(cases), len(self.matrix.tensor)
        if learns not in self._kernels:
            self._kernels[learns] = engine.kernel(learns, learners)
        kernel, rows = self._kernels[learns], engine.lowered.cases
        if steps % kernel.window or not steps:
            raise ValueError(f"{steps} steps are not a whole number of windows of {kernel.window}")
        packed = self.matrix.tensor.new_empty(steps, rows.buffer.size, learners)
        for key, view in _unpacked(packed, rows).items():
            view.copy_(uploaded(cases[key], engine.device))
        if learners and not kernel.checked:
            self._check(kernel, learns, packed)
            kernel.checked = True
        return kernel, packed

    def _check(self, kernel: Kernel, learns: bool, packed: Tensor) -> None:
        """A copy of the whole cohort takes the first windows. Lanes repeats those of a few."""
        engine, lowered, matrix = self._engine, self._engine.lowered, self.matrix
        learners = len(matrix.tensor)
        rows = np.unique(np.linspace(0, learners - 1, CHECKED_LEARNERS).astype(np.int64))
        first = packed[: kernel.window * max(CHECKED_WINDOWS, CHECKED_STEPS // kernel.window)]
        copy, index = matrix.copy(), engine.device.upload(rows)
        records = _unpacked(kernel.advance(copy, first)[..., index].cpu().numpy(), lowered.records)
        cohort = engine.lanes.load({k: matrix.fetched(rows)[k] for k in lowered.population.views})
        cases = _unpacked(first[..., index].cpu().numpy(), lowered.cases)
        expected = cohort.train(cases) if learns else cohort.run(cases)
        require_same(engine.device, records | copy.fetched(rows), expected | cohort.arrays)


def _unpacked(matrix: Any, rows: Rows) -> dict[str, Any]:
    """Each array's `[step, ..., learner]` view of a `[step, row, learner]` tensor or array."""
    (steps, _, learners), views, first = matrix.shape, {}, 0
    for key, view in rows.views.items():
        part = matrix[:, first : first + view.index.size]
        views[key] = part.reshape(steps, *view.shape, learners)
        first += view.index.size
    return views
