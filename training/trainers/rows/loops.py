"""Loops whose learners stop by their validation rows, and keep their best weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, count, group, named, select
from slotlab.tasks.data.splits import TEST, TRAIN, VALIDATION
from slotlab.tasks.sampler import Purpose, hashed, normals
from slotlab.training.evaluation.rows import RowEvaluator
from slotlab.training.loop import Context
from slotlab.training.tally import Tally
from slotlab.training.trainers.gradient.loop import GradientLoop
from slotlab.training.trainers.gradient.rule import Backpropagation
from slotlab.training.types import Flags, Rows

MOST_CHECKED = 20_000  # validation rows, at each check
GUESSES = 3  # in an epoch: a forward pass costs a third of a step of descent


class EarlyStoppingLoop(GradientLoop):
    """Each head has its own best epoch. The weights that are kept are from the main head's."""

    def __init__(self, setup: Backpropagation, population: Population, context: Context) -> None:
        self.evaluator = RowEvaluator(setup, context.backend)
        self.validates = bool(setup.task.validation_rows and setup.row_training.patience)
        if self.validates and "best/loss" not in population:
            shape = count(population), len(self.evaluator.data.heads)
            best = {"loss": np.full(shape, np.inf), "test": np.full(shape, np.nan)}
            best["epoch"] = np.zeros(shape, np.int64)
            best |= named("weights", group(population, "weights"))
            population = population | named("best", best)
        super().__init__(setup, population, context)

    def finish(self, rows: Rows, loss: NDArray[Any]) -> None:
        if self.validates and len(rows):
            sound = rows[np.isfinite(loss) & (self.arrays["best/epoch"][rows, 0] > 0)]
            for name, weight in group(self.arrays, "weights").items():
                weight[sound] = self.arrays[f"best/weights/{name}"][sound]
        super().finish(rows, loss)

    def _stops(self, final: Flags) -> Flags | bool:
        settings, last = self.setup.row_training, self.age >= self.training.max_epochs
        due = final & ((self.age % settings.validate_every == 0) | last)
        if not (self.validates and due.any()):
            return False
        best = group(self.arrays, "best")
        loss = self.evaluator.marks(self.arrays, VALIDATION, MOST_CHECKED).loss
        better = due[:, None] & (loss < best["loss"])
        np.copyto(best["loss"], loss, where=better)
        np.copyto(best["epoch"], self.age[:, None], where=better)
        for name, weight in group(self.arrays, "weights").items():
            best[f"weights/{name}"][better[:, 0]] = weight[better[:, 0]]
        if better.shape[1] > 1 and better.any():  # the test is only recorded, and decides nothing
            np.copyto(best["test"], self.evaluator.marks(self.arrays, TEST).miss, where=better)
        return np.asarray(due & (self.age - best["epoch"].max(1) >= settings.patience))


class RandomSearchLoop(EarlyStoppingLoop):
    """Draws whole nets at random, and keeps whichever has the least training loss."""

    def _learn(self) -> Tally:
        arrays, spread = self.arrays, np.float32(self.setup.settings["spread"])
        loss, errors = arrays["optimizer/least_loss"], arrays["optimizer/its_errors"]
        if not self.steps:
            marks = self.evaluator.marks(arrays, TRAIN)
            loss[:], errors[:] = marks.loss[:, 0], marks.miss[:, 0]
        counter = hashed(arrays["seed"], Purpose.GUESS, self.age)
        for _ in range(GUESSES):
            guess = {
                f"weights/{name}": spread * np.moveaxis(normals(counter, *weight.shape[1:]), -1, 0)
                for name, weight in sorted(group(arrays, "weights").items())
            }
            marks = self.evaluator.marks(arrays | guess, TRAIN)
            better = marks.loss[:, 0] < loss
            loss[better], errors[better] = marks.loss[better, 0], marks.miss[better, 0]
            for key, array in select(guess, better).items():
                arrays[key][better] = array
        self.steps += self.setup.epoch_steps
        return Tally(loss.astype(float), errors.clip(max=1).astype(float), np.ones(len(loss)))
