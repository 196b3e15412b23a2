"""An epoch of gradient descent: draw the steps, learn from them, and tally the records."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.cuda.backend import Cuda, CudaCohort
from slotlab.engine.cuda.matrix import Matrix
from slotlab.engine.rule import Cohort, Engine, Population, group
from slotlab.tasks.recorded.recording import scored_steps
from slotlab.tasks.sampler import Sampler, Stream
from slotlab.training import criteria, noise, windows
from slotlab.training.pieces import pieces
from slotlab.training.recipe import Recipe
from slotlab.training.steps import Tally

MOST_AHEAD = 12  # epochs
HELD = ("stream/", "noise/", "window/")  # what an epoch moves on, besides the learners themselves


def epochs_for(recipe: Recipe, engine: Engine, sampler: Any, population: Population) -> "Epochs":
    """On a device, if an epoch needs nothing that is on the host."""
    drawn = recipe.encoding.shapes | noise.shapes(recipe)
    alone = recipe.rule.case_shapes == drawn and isinstance(sampler, Sampler)
    watched = recipe.tests.watcher or recipe.training.criterion_streak
    if isinstance(engine, Cuda) and alone and not watched:
        held = {key: engine.hold(a) for key, a in population.items() if key.startswith(HELD)}
        return DeviceEpochs(recipe, sampler, engine.load(population | held))
    return Epochs(recipe, sampler, engine.load(population))


class Trained(NamedTuple):
    """An epoch that a device has trained, or has been told to."""

    learners: Matrix  # as they are at its end
    totals: Callable[[], NDArray[np.float64]]  # it waits for the device
    probes: NDArray[np.int8]  # the outcome for each learner, as far as it is known

    def tally(self) -> Tally:
        return Tally(*self.totals())

    def kept(self, rows: NDArray[Any]) -> "Trained":
        totals = self.totals()[:, rows]
        return Trained(self.learners.kept(rows), lambda: totals, self.probes[rows])


class Epochs:
    def __init__(self, recipe: Recipe, sampler: Any, cohort: Cohort) -> None:
        self.recipe, self.sampler, self.cohort = recipe, sampler, cohort
        self.trained: list[Trained] = []  # on a device: the present epoch, and those ahead of it

    def keep(self, rows: NDArray[Any]) -> None:
        """Drop every other learner."""
        self.cohort = self.cohort.kept(rows)

    def gathered(self, batches: Sequence[NDArray[np.int64]]) -> Population:
        """On the device: the first batch of rows from the present epoch, and so on ahead."""
        pairs = zip(self.trained, batches, strict=False)
        return Matrix.joined(
            [epoch.learners.kept(rows) for epoch, rows in pairs if len(rows)]
        ).arrays()

    def next(self, steps: int) -> Tally:
        """Train for an epoch, after so many `steps` since the first window began."""
        return Tally(*self._totals(self.cohort, steps))

    def _totals(self, cohort: Cohort, steps: int) -> Any:
        recipe, arrays, window = self.recipe, cohort.arrays, self.recipe.training.window
        stream = stream_of(arrays)
        totals = np.zeros((3, len(stream.seed)), like=stream.state)
        for length in pieces(recipe.epoch_steps, window):
            sample = self.sampler.draw(stream, length)
            records = windows.learn(cohort, recipe.cases(arrays, sample), window, steps)
            Tally(*totals).add(scored_steps(recipe.machine, sample), records)
            criteria.follow(recipe, arrays, sample, records)
            steps += length
        return totals


class DeviceEpochs(Epochs):
    """The device trains several epochs ahead, while the host applies criteria and logs.

    Each epoch has its own copy of the learners, so the host sees the weights of the one that it is
    at. If it changes a learner, as a curriculum or a growth rule may, the epochs ahead are dropped.
    So the device goes further ahead the longer the host has changed nothing.
    """

    cohort: CudaCohort

    def __init__(self, recipe: Recipe, sampler: Any, cohort: CudaCohort) -> None:
        super().__init__(recipe, sampler, cohort)
        self._twin, self._writes, self._undisturbed = cohort.twin(), cohort.matrix.writes, 0
        self._most_ahead = min(MOST_AHEAD, cohort.matrix.room_for_copies())

    def keep(self, rows: NDArray[Any]) -> None:
        self._drop_if_changed()
        super().keep(rows)
        self.trained = [epoch.kept(rows) for epoch in self.trained]
        self._twin, self._writes = self.cohort.twin(), self.cohort.matrix.writes

    def next(self, steps: int) -> Tally:
        self._drop_if_changed()
        del self.trained[:1]
        recipe, matrix, working = self.recipe, self.cohort.matrix, self._twin.matrix
        left = recipe.training.max_epochs - int(self.cohort.arrays["progress/epochs"].min()) - 1
        while len(self.trained) <= max(0, min(self._undisturbed // 2, self._most_ahead, left)):
            learners = (self.trained[-1].learners if self.trained else matrix).copy()
            working.become(learners)
            totals = self._totals(self._twin, steps + len(self.trained) * recipe.epoch_steps)
            self.trained.append(
                Trained(learners, totals.later(), np.zeros(totals.shape[1], np.int8))
            )
        matrix.become(self.trained[0].learners)
        self._writes, self._undisturbed = matrix.writes, self._undisturbed + 1
        return self.trained[0].tally()

    def _drop_if_changed(self) -> None:
        if self.cohort.matrix.writes != self._writes:
            self.trained, self._undisturbed = [], 0


def stream_of(arrays: Population) -> Stream:
    return Stream(**group(arrays, "stream"), seed=arrays["seed"])
