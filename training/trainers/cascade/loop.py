"""Trains cascades in rounds: train the outputs and, unless that succeeds, add a unit."""

import numpy as np

from slotlab.engine.rule import Population, count, named
from slotlab.training.evaluation.streams import Prober
from slotlab.training.loop import Context, Loop
from slotlab.training.observer import NEVER, Epoch
from slotlab.training.setup import Setup
from slotlab.training.trainers.cascade.batches import Batches
from slotlab.training.trainers.cascade.builder import Builder, Floats
from slotlab.training.trainers.cascade.settings import Phases
from slotlab.training.types import Flags, Rows

CACHED = ("seen", "target", "counted", "held")  # of the batches


class CascadeLoop(Loop):
    """A net whose outputs are all within tolerance meets the criterion, or passes its stage."""

    def __init__(
        self, setup: Setup, settings: Phases, population: Population, context: Context
    ) -> None:
        self.settings, self.prober = settings, Prober(setup, context.backend)
        readout = population["weights/readout"]
        learners, room = count(population), setup.learner.units
        if not (resumed := "life/live" in population):
            history = {
                "move": np.zeros_like(readout),
                "slope": np.zeros_like(readout),
                "depth": population.get("cascade/depth", np.zeros((learners, room), np.int64)),
                "readouts": np.zeros((learners, room + 1, *readout.shape[1:]), np.float32),
                "held_errors": np.full((learners, room + 1), np.inf),
            }
            population = population | named("cascade", history)
            population["growth/capped"] = np.zeros(learners, np.int64)
        super().__init__(setup, population, context)
        backend = context.backend
        self.batches = Batches(setup, backend, context.sampler, learners, settings.validation)
        self.builder = Builder(setup, settings, backend, self.batches, self.arrays)
        if resumed:
            vars(self.batches).update({key: population[f"life/{key}"] for key in CACHED})
        else:
            self.batches.draw(self.arrays, np.arange(learners))
        stages, stream = setup.curriculum.stages, not setup.curriculum.open
        self._lengths = np.array([s.epochs if not (s.accuracy or stream) else 0 for s in stages])
        self._accuracy = np.array([stage.accuracy or 1 for stage in stages])

    def near_cap(self) -> bool:
        longest_round = 2 * self.settings.phase_epochs + 3
        oldest = self.age.max(initial=0, where=self.live)
        return bool(oldest + longest_round >= self.training.max_epochs)

    def state(self) -> Population:
        return super().state() | {f"life/{key}": getattr(self.batches, key) for key in CACHED}

    def epoch(self) -> None:
        """One round, of as many epochs as its phases take."""
        rows, curriculum = np.flatnonzero(self.live), self.setup.curriculum
        epochs, totals, residuals = self.builder.train_outputs(rows, self._epochs_left(rows))
        readouts, units = self.arrays["cascade/readouts"], self.builder.units(rows)
        readouts[rows, units] = self.arrays["weights/readout"][rows]
        self._count(rows, epochs, totals["wrong"])
        accuracy = self._log(rows, totals)
        stage, final = self.arrays["curriculum/stage"][rows], self._in_last_stage(rows)
        accurate = (self._accuracy[stage] < 1) & (accuracy >= self._accuracy[stage])
        learnt = (totals["misses"] < 0.5) | accurate
        capped = ~learnt & (units == self.setup.learner.units)
        newly_capped = capped & (self.arrays["growth/capped"][rows] == 0)
        self.log_event("capped", rows[newly_capped], "cascade")
        self.arrays["growth/capped"][rows[capped]] = 1
        # At the cap, a stage that has a set length is given up. One with a criterion is never left.
        set_length = np.array([not s.accuracy for s in curriculum.stages])[stage]
        ending = ~np.isfinite(totals["error"]) | (capped & (final | ~set_length))
        if self.settings.validation or self.setup.task.validation_rows:
            stopping, learnt = self._validated(rows, totals["held_error"], learnt, ending)
            ending |= stopping
        self.announce("stage learnt", rows[learnt])
        ending[learnt & final] |= self._probed(rows[learnt & final])
        ending |= self.age[rows] >= self.training.max_epochs
        self.finish(rows[ending], totals["error"][ending])

        leaving = ~ending & ~final & (learnt | capped | (self._epochs_left(rows) == 0))
        if (growing := ~ending & ~leaving & ~learnt).any():
            self._grow(rows[growing], {key: r[..., growing] for key, r in residuals.items()})
        self._pass(rows[leaving])
        if len(renewing := rows[~ending & (leaving | learnt)]):
            self.batches.draw(self.arrays, renewing)

    def _grow(self, rows: Rows, residuals: dict[str, Floats]) -> None:
        """Adds a unit, but leaves the last epoch of a stage or a run for training the outputs."""
        left = self._epochs_left(rows)
        if (able := left > 1).any():
            residuals = {key: r[..., able] for key, r in residuals.items()}
            self._count(rows[able], self.builder.add_unit(rows[able], left[able] - 1, residuals))
            self.log_event("grow", rows[able], "cascade")

    def _probed(self, rows: Rows) -> Flags:
        """Probes these learners, and flags who stops. The rest go on with fresh cases."""
        if self.setup.task.training_rows or not len(rows):
            return np.ones(len(rows), bool)
        self.mark("criterion", rows[self.progress["criterion_at"][rows] == NEVER])
        self.progress["probes"][rows] += 1
        passed = self.prober.passing(self.setup, self.arrays, rows)
        self.mark("solved", passed)
        return np.isin(rows, passed) | bool(self.batches.finite)

    def _validated(
        self, rows: Rows, error: Floats, learnt: Flags, ending: Flags
    ) -> tuple[Flags, Flags]:
        """Flags who stops now, and who still succeeds. One that stops returns to its best size."""
        arrays, units = self.arrays, self.builder.units(rows)
        arrays["cascade/held_errors"][rows, units] = np.nan_to_num(error, nan=np.inf)
        best = arrays["cascade/held_errors"][rows].argmin(1)
        stale = units - best >= self.settings.validation_patience
        stopping = stale | ending | (self._epochs_left(rows) == 0) | (learnt & (best < units))
        back = stopping & (best < units)
        pruned, best = rows[back], best[back]
        arrays["weights/readout"][pruned] = arrays["cascade/readouts"][pruned, best]
        places = np.arange(self.setup.learner.units)
        arrays["fixed/model/installed"][pruned] = places < best[:, None]
        self.log_event("prune", pruned, "validation")
        return stopping, learnt & ~back

    def _pass(self, rows: Rows) -> None:
        if len(rows):
            arrays, left = self.arrays, self.arrays["curriculum/stage"][rows]
            self.log_event("stage", self.setup.curriculum.leave(arrays, rows, self.context.sampler))
            for key in ("move", "slope"):  # the old gradients say nothing of the new cases
                arrays[f"cascade/{key}"][rows] = 0
            self.announce_stages_left(rows, left)

    def _in_last_stage(self, rows: Rows) -> Flags:
        return np.asarray(self.arrays["curriculum/position"][rows] == self.setup.curriculum.final)

    def _epochs_left(self, rows: Rows) -> Rows:
        """The epochs until the end of training, or of a stage of fixed length."""
        stage = self.arrays["curriculum/stage"][rows]
        in_stage = self._lengths[stage] - self.arrays["curriculum/epochs"][rows, stage]
        left = self.training.max_epochs - self.age[rows]
        return np.where(self._lengths[stage] > 0, np.minimum(left, in_stage), left)

    def _count(self, rows: Rows, epochs: Rows, wrong: Floats | None = None) -> None:
        """Counts a phase, and shows it to the observers. Only an output phase has `wrong`."""
        at = rows, self.arrays["curriculum/stage"][rows]
        self.arrays["curriculum/epochs"][at] += epochs * ~self._in_last_stage(rows)
        nobody, errors, length = np.zeros_like(self.live), np.zeros(len(self.live)), 0 * self.age
        length[rows], errors[rows] = epochs, 0 if wrong is None else np.rint(np.nan_to_num(wrong))
        self.observe(Epoch(nobody if wrong is None else self.live, errors, nobody, length))

    def _log(self, rows: Rows, totals: dict[str, Floats]) -> Floats:
        """Logs a point of the curves at the end of an output phase, and gives its accuracy."""
        cases = self.builder.counted(rows)
        loss = totals["error"] / (cases * self.setup.task.outputs)
        accuracy = np.where(np.isfinite(loss), 1 - np.rint(totals["wrong"]) / cases, np.float32(0))
        self.log_curve(rows, loss, accuracy)
        return accuracy
