"""The stages that come before a study's own task. Each learner passes them at its own pace."""

import zlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, count, group, named
from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Purpose, Sampler, hashed, uniform

FINAL = "final"  # the stage of the study's own task

Order = Literal["given", "reversed", "shuffled", "mixed"]
Rows = NDArray[np.int64]


class Stage(NamedTuple):
    name: str
    subtask: str
    machine: Machine
    epochs: int  # the run of good epochs that passes it
    accuracy: float  # that makes an epoch good; at 0 the stage has a fixed length


class Curriculum:
    """A learner's place is in the group `curriculum`. The final stage is last, and never ends."""

    def __init__(self, task: Machine, stages: Sequence[Stage] = (), order: Order = "given") -> None:
        self.order, self.final = order, len(stages)
        self.stages = [
            *stages[:: -1 if order == "reversed" else 1],
            Stage(FINAL, FINAL, task, 0, 0),
        ]
        names, subtasks, _, epochs, accuracy = zip(*self.stages, strict=True)
        self.names, self._epochs, self._accuracy = map(np.array, (names, epochs, accuracy))
        self._kin = np.array([[a == b for a in subtasks] for b in subtasks])
        # A stage's stream goes by its name, so dropping or moving another stage leaves it the same.
        self._keys = np.array([zlib.crc32(n.encode()) * (n != FINAL) for n in names], np.uint64)

    def sampler(self) -> Sampler:
        return Sampler(*(stage.machine for stage in self.stages))

    def begin(self, seeds: NDArray[np.int64], sampler: Sampler) -> Population:
        """Newborn learners' places, and their streams."""
        each = np.zeros((3, len(seeds), len(self.stages)), np.int64)
        place = dict(zip(("epochs", "good_epochs", "passed"), each, strict=True))
        arrays = named("curriculum", place | {"stage": np.full(len(seeds), -1)})
        arrays |= {"stream/counter": np.zeros(len(seeds), np.uint64), "seed": seeds}
        arrays |= {"stream/state": np.zeros(len(seeds), np.uint32)}
        self._move(arrays, np.arange(count(arrays)), sampler)
        return arrays

    def advance(
        self, arrays: Population, rows: Rows, accuracy: NDArray[np.float64], sampler: Sampler
    ) -> tuple[Rows, Rows]:
        """Count an epoch for these learners, none of which is in the final stage.

        The results are those that now begin a stage for the first time, and a sub-task.
        """
        stage = arrays["curriculum/stage"][rows]
        good = arrays["curriculum/good_epochs"]
        arrays["curriculum/epochs"][rows, stage] += 1
        good[rows, stage] = run = (good[rows, stage] + 1) * (accuracy >= self._accuracy[stage])
        passing = run >= self._epochs[stage]
        arrays["curriculum/passed"][rows, stage] = passing
        moving = rows if self.order == "mixed" else rows[passing]
        return self._move(arrays, moving, sampler) if len(moving) else (moving, moving)

    def _move(self, arrays: Population, rows: Rows, sampler: Sampler) -> tuple[Rows, Rows]:
        place, seeds = group(arrays, "curriculum"), arrays["seed"][rows]
        spent, waiting = place["epochs"][rows], 1 - place["passed"][rows]
        left, skip = waiting.sum(1) - 1, np.zeros(len(rows))
        if self.order in ("shuffled", "mixed"):
            occasion = left if self.order == "shuffled" else spent.sum(1)
            skip = np.floor(uniform(seeds, Purpose.ORDER, occasion) * left)
        stage = (waiting.cumsum(1) > skip[:, None]).argmax(1)

        changed = stage != place["stage"][rows]
        rows, seeds, stage, spent = (array[changed] for array in (rows, seeds, stage, spent))
        before = spent[np.arange(len(rows)), stage]
        place["stage"][rows] = stage
        occasion = self._keys[stage] << np.uint64(32) | before.astype(np.uint64)
        arrays["stream/counter"][rows] = hashed(seeds, Purpose.TRAIN, occasion)
        arrays["stream/state"][rows] = sampler.starts[stage]
        return rows[before == 0], rows[~(self._kin[stage] & (spent > 0)).any(1)]
