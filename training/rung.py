"""The epoch loop, for learners of one size. Each has its own age and its own stage."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, group
from slotlab.tasks.sampler import Purpose, uniform
from slotlab.training import probes, windows
from slotlab.training.epochs import epochs_for, stream_of
from slotlab.training.growth.allocation import Growth
from slotlab.training.life import NEVER, Flags, Floats, Life, Rows, Services
from slotlab.training.pieces import vectors
from slotlab.training.recipe import Recipe
from slotlab.training.remedies.remedy import BOUNDARIES, Boundary
from slotlab.training.steps import Tally

IDLE_SHARE = 0.1  # of a cohort's lanes, before it is worth repacking them
LOG_GAPS = np.array([m * 10**k for k in range(9) for m in (1, 2, 5)])


class Rung(Life):
    def __init__(self, recipe: Recipe, population: Population, services: Services) -> None:
        super().__init__(recipe, services)
        self.engine, self.units = self.backend.engine(recipe), recipe.learner.units
        self.schedule = {entry["epoch"]: entry for entry in self.training.schedule}
        self.steps = 0  # on this rung, where every learner begins a window
        if "life/steps" in population:
            self.steps = int(population["life/steps"][0])
        else:
            population = population | windows.empty_window(recipe.rule, population)
        self.epochs = epochs_for(recipe, self.engine, self.sampler, population)
        self._take_cohort()

    def near_cap(self) -> bool:
        return bool(self.age.max(initial=0, where=self.live) + 1 >= self.training.max_epochs)

    def state(self) -> Population:
        own = {"life/live": self.live, "life/steps": np.full(len(self.live), self.steps)}
        return self.arrays | own

    def epoch(self) -> None:
        training, progress, curriculum = self.training, self.progress, self.recipe.curriculum
        totals = self._learn()
        for total, more in zip(self.tally, totals, strict=True):
            total += more
        loss, errors, _ = totals
        progress["epochs"] += 1
        final = self.live & (self.arrays["curriculum/position"] == curriculum.final)
        if self.scorer:
            self.scorer.count(self.recipe, self.arrays, errors, self.live)

        ending = self._ended(final, errors) | ~np.isfinite(loss) | (self.age >= training.max_epochs)
        self._log(np.flatnonzero(self.live & (ending | is_logged(self.age, training.log_every))))
        self._finish(rows := np.flatnonzero(ending & self.live), loss[rows])

        if self.schedule:
            self._reschedule()
        if curriculum.final or self.recipe.growth:
            loss, accuracy = totals.means()
            new_subtask = self._move_on(np.flatnonzero(self.live & ~final), accuracy)
            if self.recipe.growth:
                self._grow(self.recipe.growth, accuracy, loss, new_subtask)

    def repack(self) -> None:
        live, lanes = np.count_nonzero(self.live), len(self.live)
        if 0 < live <= (1 - IDLE_SHARE) * lanes and vectors(live) < vectors(lanes):
            self.epochs.keep(self.live)
            self._take_cohort()

    def _ended(self, final: Flags, errors: Floats) -> Flags:
        """Apply the criterion and the probe. The result marks those that stop as solved."""
        training, progress = self.training, self.progress
        meets, probed = probes.count_epoch(self.recipe, self.arrays, self.live, final, errors)
        self._mark("criterion", np.flatnonzero(meets & (progress["criterion_at"] == NEVER)))
        if len(probed):
            self._probe(probed, final)
        solved_at = progress["solved_at"]
        stops = (solved_at != NEVER) & (self.age - solved_at >= training.after_solved)
        return np.asarray(stops & training.stop_when_solved)

    def _learn(self) -> Tally:
        """An epoch of training, and its own totals."""
        totals = self.epochs.next(self.steps)
        self.steps += self.recipe.epoch_steps
        return totals

    def _reschedule(self) -> None:
        for epoch in self.schedule.keys() & set(self.age.tolist()):
            for key, value in self.schedule[epoch].items():
                if key != "epoch":
                    self.arrays[f"fixed/training/{key}"][self.age == epoch] = value

    def _probe(self, rows: Rows, final: Flags) -> None:
        solved_at = self.progress["solved_at"]
        passed = probes.probe(self.examiner, self.examining, self.epochs, rows, final)
        if self.training.probe_after_solved:
            self.note("relapse", np.setdiff1d(rows[solved_at[rows] != NEVER], passed))
        self._mark("solved", passed[solved_at[passed] == NEVER])

    def _move_on(self, rows: Rows, accuracy: Floats) -> Flags:
        """Advance these through the curriculum. The result marks those that begin a sub-task."""
        new_subtask = np.zeros(len(self.live), bool)
        if len(rows):
            recipe, arrays, left = self.recipe, self.arrays, self.arrays["curriculum/stage"].copy()
            moves = recipe.curriculum.advance(arrays, rows, accuracy[rows], self.sampler)
            self.note("stage", moves.entering)
            new_subtask[moves.beginning] = True
            if self.scorer and len(rows := moves.passed):
                self.scorer.passed(
                    recipe, arrays, rows, left[rows], arrays["curriculum/position"][rows]
                )
            if BOUNDARIES in recipe.remedy.told and len(rows := moves.switching):
                with np.errstate(all="ignore"):  # a learner may be on its way to diverging
                    boundary = Boundary(rows, left[rows], self.sampler, self.backend)
                    recipe.remedy.consolidate(recipe, arrays, boundary)
        return new_subtask

    def _grow(self, growth: Growth, accuracy: Floats, loss: Floats, new_subtask: Flags) -> None:
        arrays, seeds, age = self.arrays, self.arrays["seed"], self.age
        signals: dict[str, Callable[[], NDArray[Any]]] = {
            "accuracy": accuracy.copy,
            "loss": loss.copy,
            "epoch": age.copy,
            "age": partial(np.subtract, age, arrays["growth/last_at"]),
            "slots": partial(np.full, len(seeds), self.units),
            "draw": partial(uniform, seeds, Purpose.GROWTH, age),
            "new_subtask": new_subtask.copy,
            "donor_grew": partial(self.donor_grew, seeds, age),
        }
        growth.fade(arrays)
        rows = np.flatnonzero(self.live & growth.trigger.fires(arrays, signals))
        if not len(rows):
            return
        if (size := growth.next_size(self.units)) is None:
            self.note("capped", rows[arrays["growth/capped"][rows] == 0], growth.trigger.name)
            arrays["growth/capped"][rows] = 1
            return
        growth.allocate(arrays, rows)
        self.note("grow", rows, growth.trigger.name, size)
        if size > self.units:
            self._leave(rows, self.growing)

    def _leave(self, rows: Rows, destination: list[Population]) -> None:
        """A weight is used once forwards, once backwards, and once for its gradient."""
        self.progress["multiply_adds"][rows] += 3 * self.recipe.learner.weights * self.steps
        super()._leave(rows, destination)

    def _take_cohort(self) -> None:
        self.cohort = self.epochs.cohort
        self._take(self.cohort.arrays)
        self.stream = stream_of(self.arrays)
        self.tally = Tally(**group(self.arrays, "tally"))

    def _log(self, rows: Rows) -> None:
        """A point of the curve is the mean over the epochs since the point before."""
        if len(rows):
            loss, accuracy = (mean[rows].astype(np.float32) for mean in self.tally.means())
            self._curve(rows, loss, accuracy)
            for total in self.tally:
                total[rows] = 0


def is_logged(epochs: Rows, every: int) -> Flags:
    """With no fixed spacing: each epoch to 25, every 2nd to 50, 5th to 125, 10th to 250..."""
    return np.asarray(epochs % (every or LOG_GAPS[LOG_GAPS.searchsorted(epochs / 25)]) == 0)
