"""A cascade's life, in rounds: train the outputs and, failing victory, add a unit."""

from typing import Any

import numpy as np

from slotlab.engine.rule import Population, count, group, named
from slotlab.training.cascade.batches import Batches
from slotlab.training.cascade.builder import Builder, Floats
from slotlab.training.life import NEVER, Flags, Life, Rows, Services
from slotlab.training.recipe import Recipe

CACHED = ("seen", "target", "counted", "held")  # of the batches


class Rounds(Life):
    """Victory meets the criterion, or passes a stage. Learners keep their units between stages."""

    def __init__(self, recipe: Recipe, population: Population, services: Services) -> None:
        super().__init__(recipe, services)
        assert recipe.phases
        self.settings, readout = recipe.phases, population["weights/readout"]
        learners, room = count(population), recipe.learner.units
        own = {
            "move": np.zeros_like(readout),
            "slope": np.zeros_like(readout),
            "depth": population.get("cascade/depth", np.zeros((learners, room), np.int64)),
            "readouts": np.zeros((learners, room + 1, *readout.shape[1:]), np.float32),
            "held_errors": np.full((learners, room + 1), np.inf),
        }
        own_arrays = named("cascade", own) | {"growth/capped": np.zeros(learners, np.int64)}
        resumed = "life/live" in population
        self._take(population if resumed else population | own_arrays)
        self.batches = Batches(recipe, self.backend, self.sampler, learners)
        self.builder = Builder(recipe, self.backend, self.batches, self.arrays)
        if resumed:
            vars(self.batches).update({key: population[f"life/{key}"] for key in CACHED})
        else:
            self.batches.draw(self.arrays, np.arange(learners))
        stages, stream = recipe.curriculum.stages, not recipe.curriculum.open
        self._lengths = np.array([s.epochs if not (s.accuracy or stream) else 0 for s in stages])
        self._accuracy = np.array([stage.accuracy or 1 for stage in stages])

    def near_cap(self) -> bool:
        longest_round = 2 * self.settings.phase_epochs + 3
        oldest = self.age.max(initial=0, where=self.live)
        return bool(oldest + longest_round >= self.training.max_epochs)

    def state(self) -> Population:
        cached = {key: getattr(self.batches, key) for key in CACHED}
        return self.arrays | named("life", cached | {"live": self.live})

    def epoch(self) -> None:
        """One round, of as many epochs as its phases take."""
        rows, curriculum = np.flatnonzero(self.live), self.recipe.curriculum
        epochs, totals, residuals = self.builder.train_outputs(rows, self._left(rows))
        self._count(rows, epochs, totals["wrong"])
        self.arrays["cascade/readouts"][rows, self.builder.units(rows)] = self.arrays[
            "weights/readout"
        ][rows]
        accuracy = self._log(rows, totals)

        stage, final = self.arrays["curriculum/stage"][rows], self._in_last_stage(rows)
        won = (totals["misses"] < 0.5) | (
            (self._accuracy[stage] < 1) & (accuracy >= self._accuracy[stage])
        )
        capped = ~won & (self.builder.units(rows) == self.recipe.learner.units)
        self.note("capped", rows[capped & (self.arrays["growth/capped"][rows] == 0)], "cascade")
        self.arrays["growth/capped"][rows[capped]] = 1
        # At the cap, a stage that has a set length is given up. One with a criterion is never left.
        set_length = np.array([not own.accuracy for own in curriculum.stages])[stage]
        ending = ~np.isfinite(totals["error"]) | (capped & (final | ~set_length))
        if self.settings.validation or self.recipe.validates:
            stopping, won = self._validated(rows, totals["held_error"], won, ending)
            ending |= stopping
        if self.scorer:
            self.scorer.learnt(self.recipe, self.arrays, rows[won])
        ending[won & final] |= self._examined(rows[won & final])
        ending |= self.age[rows] >= self.training.max_epochs
        self._finish(rows[ending], totals["error"][ending])

        leaving = ~ending & ~final & (won | capped | (self._left(rows) == 0))
        if (growing := ~ending & ~leaving & ~won).any():
            self._grow(rows[growing], {key: own[..., growing] for key, own in residuals.items()})
        self._pass(rows[leaving])
        if len(renewing := rows[~ending & (leaving | won)]):
            self.batches.draw(self.arrays, renewing)

    def _grow(self, rows: Rows, residuals: dict[str, Floats]) -> None:
        """A phase is cut short so that the outputs have the last epoch of a life or a stage."""
        left = self._left(rows)
        if (able := left > 1).any():
            residuals = {key: own[..., able] for key, own in residuals.items()}
            self._count(rows[able], self.builder.add_unit(rows[able], left[able] - 1, residuals), 0)
            self.note("grow", rows[able], "cascade")

    def _examined(self, rows: Rows) -> Flags:
        """Probe the victors. One that fails goes on with fresh cases, if the task has any."""
        if self.recipe.fit or not len(rows):
            return np.ones(len(rows), bool)
        self._mark("criterion", rows[self.progress["criterion_at"][rows] == NEVER])
        self.progress["probes"][rows] += 1
        passed = self.examiner.probe(self.examining, self.arrays, rows, self.training.probe_steps)
        self._mark("solved", passed)
        return np.isin(rows, passed) | bool(self.batches.papers)

    def _validated(
        self, rows: Rows, error: Floats, won: Flags, ending: Flags
    ) -> tuple[Flags, Flags]:
        """Who stops now, and who has still won. A net that stops goes back to its best size."""
        arrays, units = self.arrays, self.builder.units(rows)
        arrays["cascade/held_errors"][rows, units] = np.nan_to_num(error, nan=np.inf)
        best = arrays["cascade/held_errors"][rows].argmin(1)
        stale = units - best >= self.settings.validation_patience
        stopping = stale | ending | (self._left(rows) == 0) | (won & (best < units))
        back = stopping & (best < units)
        pruned, best = rows[back], best[back]
        arrays["weights/readout"][pruned] = arrays["cascade/readouts"][pruned, best]
        arrays["fixed/model/installed"][pruned] = (
            np.arange(self.recipe.learner.units) < best[:, None]
        )
        self.note("prune", pruned, "validation")
        return stopping, won & ~back

    def _pass(self, rows: Rows) -> None:
        if len(rows):
            arrays, left = self.arrays, self.arrays["curriculum/stage"][rows]
            self.note("stage", self.recipe.curriculum.leave(arrays, rows, self.sampler))
            for key in ("move", "slope"):  # the old slopes say nothing of the new cases
                arrays[f"cascade/{key}"][rows] = 0
            if self.scorer:
                self.scorer.passed(
                    self.recipe, arrays, rows, left, arrays["curriculum/position"][rows]
                )

    def _in_last_stage(self, rows: Rows) -> Flags:
        return np.asarray(self.arrays["curriculum/position"][rows] == self.recipe.curriculum.final)

    def _left(self, rows: Rows) -> Rows:
        """The epochs until the end of life, or of a stage of fixed length."""
        stage = self.arrays["curriculum/stage"][rows]
        in_stage = self._lengths[stage] - self.arrays["curriculum/epochs"][rows, stage]
        left = self.training.max_epochs - self.age[rows]
        return np.where(self._lengths[stage] > 0, np.minimum(left, in_stage), left)

    def _count(self, rows: Rows, epochs: Rows, wrong: Any) -> None:
        at = rows, self.arrays["curriculum/stage"][rows]
        self.arrays["curriculum/epochs"][at] += epochs * ~self._in_last_stage(rows)
        if self.scorer:
            visits = group(self.arrays, "visits")
            visits["epochs"][at] += epochs
            visits["errors"][at] += np.rint(np.nan_to_num(wrong)).astype(np.int64)

    def _log(self, rows: Rows, totals: dict[str, Floats]) -> Floats:
        """A point at the end of each output phase. The result is its accuracy."""
        cases = self.builder.counted(rows)
        loss = totals["error"] / (cases * self.recipe.machine.outputs)
        accuracy = np.where(np.isfinite(loss), 1 - np.rint(totals["wrong"]) / cases, np.float32(0))
        self._curve(rows, loss, accuracy)
        if self.scorer:
            self.scorer.look(self.recipe, self.arrays, rows)
        return accuracy
