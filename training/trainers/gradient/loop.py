"""The epoch loop of gradient descent. Each learner has its own age and its own stage."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, group, select, vectors
from slotlab.tasks.sampler import Purpose, uniform
from slotlab.training.growth.allocation import Growth
from slotlab.training.loop import Context, Loop, is_logged
from slotlab.training.observer import Epoch
from slotlab.training.remedies.remedy import BOUNDARIES, Boundary
from slotlab.training.table_buffer import joined
from slotlab.training.tally import Tally
from slotlab.training.trainers.gradient import windows
from slotlab.training.trainers.gradient.epochs import epochs_for
from slotlab.training.trainers.gradient.new_slots import NewSlots
from slotlab.training.trainers.gradient.rule import Backpropagation
from slotlab.training.types import Flags, Floats, Rows

IDLE_SHARE = 0.1  # of a cohort's lanes, before it is worth repacking them


class GradientLoop(Loop):
    setup: Backpropagation

    def __init__(self, setup: Backpropagation, population: Population, context: Context) -> None:
        self.schedule = {entry["epoch"]: entry for entry in setup.training.schedule}
        self.steps = 0  # at this size, where every learner began with an empty window
        if "life/steps" in population:
            self.steps = int(population["life/steps"][0])
        else:
            population = population | windows.empty_window(setup.rule, population)
        self.epochs = epochs_for(setup, context.backend, context.sampler, population)
        self.new_slots = NewSlots()
        super().__init__(setup, self.epochs.cohort.arrays, context)

    def epoch(self) -> None:
        setup, totals = self.setup, self._learn()
        for total, more in zip(self.tally, totals, strict=True):
            total += more
        self.age += 1
        loss, errors, _ = totals
        final = self.live & (self.arrays["curriculum/position"] == setup.curriculum.final)
        ending = self.observe(Epoch(self.live, errors, errors == 0, 1, self.epochs.probe_ahead))
        ending |= self._stops(final) | ~np.isfinite(loss) | (self.age >= self.training.max_epochs)
        logged = ending | is_logged(self.age, self.training.log_every)
        self._log(np.flatnonzero(self.live & logged))
        self.finish(rows := np.flatnonzero(ending & self.live), loss[rows])
        if self.schedule:
            self._reschedule()
        if setup.curriculum.final or setup.growth:
            loss, accuracy = totals.means()
            new_subtask = self._advance_stages(np.flatnonzero(self.live & ~final), accuracy)
            if setup.growth:
                self._grow(setup.growth, accuracy, loss, new_subtask)
        self._repack()

    def state(self) -> Population:
        return super().state() | {"life/steps": np.full(len(self.live), self.steps)}

    def successor(self) -> Loop:
        loop = type(self)(*self.new_slots.grow(self.setup, joined(self.growing)), self.context)
        loop.new_slots = self.new_slots
        return loop

    def _learn(self) -> Tally:
        """Trains for an epoch, and gives that epoch's totals."""
        totals = self.epochs.next(self.steps)
        self.steps += self.setup.epoch_steps
        return totals

    def _stops(self, final: Flags) -> Flags | bool:
        """The learners that this loop stops, besides those that the observers do."""
        return False

    def _reschedule(self) -> None:
        for epoch in self.schedule.keys() & set(self.age.tolist()):
            for key, value in self.schedule[epoch].items():
                if key != "epoch":
                    self.arrays[f"fixed/training/{key}"][self.age == epoch] = value

    def _advance_stages(self, rows: Rows, accuracy: Floats) -> Flags:
        """Moves these learners through the curriculum, and flags those that begin a sub-task."""
        new_subtask = np.zeros(len(self.live), bool)
        if len(rows):
            setup, arrays, context = self.setup, self.arrays, self.context
            left = arrays["curriculum/stage"].copy()
            moves = setup.curriculum.advance(arrays, rows, accuracy[rows], context.sampler)
            self.log_event("stage", moves.entering)
            new_subtask[moves.beginning] = True
            if len(moves.passed):
                self.announce_stages_left(moves.passed, left[moves.passed])
            if BOUNDARIES in setup.remedy.told and len(rows := moves.switching):
                sampler, backend = context.sampler, context.backend
                boundary = Boundary(rows, left[rows], sampler, backend, self._restart)
                with np.errstate(all="ignore"):  # a learner may be on its way to diverging
                    setup.remedy.consolidate(setup, arrays, boundary)
        return new_subtask

    def _restart(self, rows: Rows) -> None:
        """Gives these learners a fresh optimiser, and every slot its full rate."""
        for key, array in self.setup.with_optimizer(select(self.arrays, rows)).items():
            if key.startswith("optimizer/"):
                self.arrays[key][rows] = array
        if self.setup.growth:
            self.setup.growth.renew(self.arrays, rows)

    def _grow(self, growth: Growth, accuracy: Floats, loss: Floats, new_subtask: Flags) -> None:
        arrays, seeds, age = self.arrays, self.arrays["seed"], self.age
        slots = self.setup.learner.units
        signals: dict[str, Callable[[], NDArray[Any]]] = {
            "accuracy": accuracy.copy,
            "loss": loss.copy,
            "epoch": age.copy,
            "age": partial(np.subtract, age, arrays["growth/last_at"]),
            "slots": partial(np.full, len(seeds), slots),
            "draw": partial(uniform, seeds, Purpose.GROWTH, age),
            "new_subtask": new_subtask.copy,
            "donor_grew": partial(self.context.donor_grew, seeds, age),
        }
        growth.fade(arrays)
        rows = np.flatnonzero(self.live & growth.trigger.fires(arrays, signals))
        if not len(rows):
            return
        if (size := growth.next_size(slots)) is None:
            self.log_event("capped", rows[arrays["growth/capped"][rows] == 0], growth.trigger.name)
            arrays["growth/capped"][rows] = 1
            return
        growth.allocate(arrays, rows)
        self.log_event("grow", rows, growth.trigger.name, size)
        if size > slots:
            self._leave(rows, self.growing)

    def _repack(self) -> None:
        """Drops the rows of learners that have left, once that saves a vector's work."""
        live, lanes = np.count_nonzero(self.live), len(self.live)
        if 0 < live <= (1 - IDLE_SHARE) * lanes and vectors(live) < vectors(lanes):
            self.epochs.keep(self.live)
            self._take(self.epochs.cohort.arrays)

    def _leave(self, rows: Rows, destination: list[Population]) -> None:
        """A step uses each weight once forwards, once backwards, and once for its gradient."""
        self.progress["multiply_adds"][rows] += 3 * self.setup.learner.weights * self.steps
        super()._leave(rows, destination)

    def _take(self, arrays: Population) -> None:
        super()._take(arrays)
        self.tally = Tally(**group(self.arrays, "tally"))

    def _log(self, rows: Rows) -> None:
        """A point of the curve is the mean over the epochs since the point before."""
        if len(rows):
            self.log_curve(rows, *(mean[rows].astype(np.float32) for mean in self.tally.means()))
            for total in self.tally:
                total[rows] = 0
