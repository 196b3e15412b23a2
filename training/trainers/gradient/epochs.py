"""An epoch of gradient descent: draw the steps, learn from them, and tally the records."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.backend import Backend
from slotlab.engine.cuda.backend import CudaCohort
from slotlab.engine.cuda.matrix import Matrix
from slotlab.engine.rule import Cohort, Population, group, named, select
from slotlab.tasks.pieces import pieces
from slotlab.tasks.sampler import Sampler
from slotlab.training import streaks
from slotlab.training.curriculum import stream_of
from slotlab.training.model.learner import frozen
from slotlab.training.observer import Forecast, Probe
from slotlab.training.tally import Tally
from slotlab.training.trainers.gradient import noise, windows
from slotlab.training.trainers.gradient.rule import Backpropagation
from slotlab.training.types import Rows

MOST_AHEAD = 12  # epochs
HELD = ("stream/", "noise/", "window/")  # what an epoch advances, besides the learners themselves
UNKNOWN, FAILS, PASSES = range(3)


def epochs_for(
    setup: Backpropagation, backend: Backend, sampler: Sampler, population: Population
) -> "Epochs":
    """Epochs are queued on a GPU if nothing in them needs the host."""
    engine = backend.engine(setup.learning)
    drawn_there = setup.rule.case_shapes == setup.encoding.shapes | noise.shapes(setup)
    read_here = setup.tests.watcher or setup.training.criterion_streak
    if backend.queues_work and sampler.draws_on_device and drawn_there and not read_here:
        held = {key: engine.hold(a) for key, a in population.items() if key.startswith(HELD)}
        return QueuedEpochs(setup, sampler, engine.load(population | held))
    return Epochs(setup, sampler, engine.load(population))


class Epochs:
    probe_ahead: Callable[[Rows, Probe, Forecast], Rows] | None = None  # as in `Epoch`

    def __init__(self, setup: Backpropagation, sampler: Sampler, cohort: Cohort) -> None:
        self.setup, self.sampler, self.cohort = setup, sampler, cohort

    def keep(self, rows: NDArray[Any]) -> None:
        """Drops every other learner."""
        self.cohort = self.cohort.kept(rows)

    def next(self, steps: int) -> Tally:
        """Trains for an epoch. `steps` have been taken since the first window began."""
        return Tally(*self._totals(self.cohort, steps))

    def _totals(self, cohort: Cohort, steps: int) -> Any:
        setup, arrays, window = self.setup, cohort.arrays, self.setup.training.window
        stream = stream_of(arrays)
        totals = np.zeros((3, len(stream.seed)), like=stream.state)
        for length in pieces(setup.epoch_steps, window):
            sample = self.sampler.draw(stream, length)
            records = windows.learn(cohort, setup.cases(arrays, sample), window, steps)
            Tally(*totals).add(setup.task.scored(sample), records)
            streaks.follow(setup, arrays, sample, records)
            steps += length
        return totals


class Queued(NamedTuple):
    """An epoch that a GPU has trained, or has been told to."""

    learners: Matrix  # as they are at its end
    totals: Callable[[], NDArray[np.float64]]  # calling it waits for the GPU
    probes: NDArray[np.int8]  # each learner's outcome, as far as it is known

    def kept(self, rows: NDArray[Any]) -> "Queued":
        totals = self.totals()[:, rows]
        return Queued(self.learners.kept(rows), lambda: totals, self.probes[rows])


class QueuedEpochs(Epochs):
    """The GPU trains several epochs ahead, while the host applies criteria and logs.

    Each epoch has its own copy of the learners, so the host sees the weights of the one that it is
    at. If it changes a learner, as a curriculum or a growth rule may, the epochs ahead are dropped.
    So the GPU goes further ahead the longer the host has changed nothing.
    """

    cohort: CudaCohort

    def __init__(self, setup: Backpropagation, sampler: Sampler, cohort: Cohort) -> None:
        super().__init__(setup, sampler, cohort)
        matrix, self.probe_ahead = self.cohort.matrix, self._probe
        self.queue: list[Queued] = []  # the present epoch, and those ahead of it
        self._twin, self._writes, self._undisturbed = self.cohort.twin(), matrix.writes, 0
        self._most_ahead = min(MOST_AHEAD, matrix.room_for_copies())

    def keep(self, rows: NDArray[Any]) -> None:
        self._drop_if_changed()
        super().keep(rows)
        self.queue = [epoch.kept(rows) for epoch in self.queue]
        self._twin, self._writes = self.cohort.twin(), self.cohort.matrix.writes

    def next(self, steps: int) -> Tally:
        self._drop_if_changed()
        del self.queue[:1]
        setup, matrix, working = self.setup, self.cohort.matrix, self._twin.matrix
        left = setup.training.max_epochs - int(self.cohort.arrays["progress/epochs"].min()) - 1
        while len(self.queue) <= max(0, min(self._undisturbed // 2, self._most_ahead, left)):
            learners = (self.queue[-1].learners if self.queue else matrix).copy()
            working.become(learners)
            totals = self._totals(self._twin, steps + len(self.queue) * setup.epoch_steps)
            self.queue.append(Queued(learners, totals.later(), np.zeros(totals.shape[1], np.int8)))
        matrix.become(self.queue[0].learners)
        self._writes, self._undisturbed = matrix.writes, self._undisturbed + 1
        return Tally(*self.queue[0].totals())

    def _probe(self, rows: Rows, passes: Probe, forecast: Forecast) -> Rows:
        """Probes these rows, and gives the ones that pass.

        A GPU takes as long over one learner's probe as over a thousand, so the probes that the
        queued epochs will probably need are taken now too. The forecast decides nothing: a probe
        that it missed is taken when it is due.
        """
        arrays, queue = self.cohort.arrays, self.queue
        if (queue[0].probes[rows] == UNKNOWN).any():
            batches = [rows, *forecast(Tally(*epoch.totals()).errors for epoch in queue[1:])]
            every, pairs = np.concatenate(batches), list(zip(queue, batches, strict=False))
            later = np.repeat(np.arange(len(batches)), [len(batch) for batch in batches])
            weights = Matrix.joined([e.learners.kept(batch) for e, batch in pairs if len(batch)])
            states = select(named("initial_state", group(arrays, "initial_state")), every)
            learners = frozen(weights.arrays() | states) | {"seed": arrays["seed"][every]}
            clean = passes(learners, arrays["progress/epochs"][every] + later)
            for k, (epoch, batch) in enumerate(pairs):
                epoch.probes[batch] = np.where(clean[later == k], PASSES, FAILS)
        return np.asarray(rows[queue[0].probes[rows] == PASSES])

    def _drop_if_changed(self) -> None:
        if self.cohort.matrix.writes != self._writes:
            self.queue, self._undisturbed = [], 0
