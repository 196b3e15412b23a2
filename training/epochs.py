"""An epoch of gradient descent: draw the steps, learn from them, and tally the records."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.cuda.backend import Cuda, CudaCohort
from slotlab.engine.rule import Cohort, Engine, Population, group
from slotlab.tasks.recording import scored_steps
from slotlab.tasks.sampler import Sampler, Stream
from slotlab.training import criteria, noise, windows
from slotlab.training.pieces import pieces
from slotlab.training.recipe import Recipe
from slotlab.training.steps import Tally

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


class Epochs:
    def __init__(self, recipe: Recipe, sampler: Any, cohort: Cohort) -> None:
        self.recipe, self.sampler, self.cohort = recipe, sampler, cohort

    def kept(self, rows: NDArray[Any]) -> "Epochs":
        return type(self)(self.recipe, self.sampler, self.cohort.kept(rows))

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
    """The device goes on to the next epoch while the host applies criteria and logs this one.

    It does so on a twin of the cohort, so the host sees each epoch's own weights. If the host
    changes a learner, as a curriculum or a growth rule may, the next epoch is trained again.
    """

    cohort: CudaCohort

    def __init__(self, recipe: Recipe, sampler: Any, cohort: CudaCohort) -> None:
        super().__init__(recipe, sampler, cohort)
        self._twin, self._writes = cohort.twin(), -1
        self._queued: Callable[[], NDArray[np.float64]] | None = None

    def next(self, steps: int) -> Tally:
        cohort, twin = self.cohort, self._twin
        unchanged = cohort.matrix.writes == self._writes
        if not (totals := self._queued if unchanged else None):
            twin.copy_from(cohort)
            totals = self._totals(twin, steps).later()
        cohort.copy_from(twin)
        self._writes, self._queued = cohort.matrix.writes, None
        if unchanged:  # a host that changed nothing last time will probably change nothing now
            self._queued = self._totals(twin, steps + self.recipe.epoch_steps).later()
        return Tally(*totals())


def stream_of(arrays: Population) -> Stream:
    return Stream(**group(arrays, "stream"), seed=arrays["seed"])
