"""A rung whose learners stop by their validation rows, and keep their best weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, count, group, named, select
from slotlab.tasks.data.splits import TEST, TRAIN, VALIDATION
from slotlab.tasks.sampler import Purpose, hashed, normals
from slotlab.training.life import Flags, Floats, Rows, Services
from slotlab.training.recipe import Recipe
from slotlab.training.rung import Rung
from slotlab.training.steps import Tally

MOST_CHECKED = 20_000  # validation rows, at each check
GUESSES = 3  # in an epoch: a forward pass costs a third of a step of descent


class Fitting(Rung):
    """Each head has its own best epoch. The weights that are kept are those of the main one's."""

    def __init__(self, recipe: Recipe, population: Population, services: Services) -> None:
        assert recipe.fit
        self.fit = recipe.fit
        self.marker: Any = services.examiner
        self.validates = recipe.validates and self.fit.patience > 0
        if self.validates and "best/loss" not in population:
            shape = count(population), len(self.marker.data.heads)
            best = {"loss": np.full(shape, np.inf), "test": np.full(shape, np.nan)}
            best |= {"epoch": np.zeros(shape, np.int64)} | named(
                "weights", group(population, "weights")
            )
            population = population | named("best", best)
        super().__init__(recipe, population, services)

    def _ended(self, final: Flags, errors: Floats) -> Flags:
        due = final & (
            (self.age % self.fit.validate_every == 0) | (self.age >= self.training.max_epochs)
        )
        if not (self.validates and due.any()):
            return np.zeros(len(final), bool)
        best, loss = (
            group(self.arrays, "best"),
            self.marker.marks(self.arrays, VALIDATION, MOST_CHECKED).loss,
        )
        better = due[:, None] & (loss < best["loss"])
        np.copyto(best["loss"], loss, where=better)
        np.copyto(best["epoch"], self.age[:, None], where=better)
        for name, weight in group(self.arrays, "weights").items():
            best[f"weights/{name}"][better[:, 0]] = weight[better[:, 0]]
        if better.shape[1] > 1 and better.any():  # it is only recorded, and decides nothing
            np.copyto(best["test"], self.marker.marks(self.arrays, TEST).miss, where=better)
        return np.asarray(due & (self.age - best["epoch"].max(1) >= self.fit.patience))

    def _finish(self, rows: Rows, loss: NDArray[Any]) -> None:
        if self.validates and len(rows):
            sound = rows[np.isfinite(loss) & (self.arrays["best/epoch"][rows, 0] > 0)]
            for name, weight in group(self.arrays, "weights").items():
                weight[sound] = self.arrays[f"best/weights/{name}"][sound]
        super()._finish(rows, loss)


class Guessing(Fitting):
    """Random weight search: draw whole nets, and keep whichever has the least training loss."""

    def _learn(self) -> Tally:
        arrays, spread = self.arrays, np.float32(self.recipe.optimizer_settings["spread"])
        kept = self.marker.marks(arrays, TRAIN) if not self.steps else None
        if kept:
            arrays["optimizer/least_loss"][:], arrays["optimizer/its_errors"][:] = (
                kept.loss[:, 0],
                kept.miss[:, 0],
            )
        counter = hashed(arrays["seed"], Purpose.GUESS, self.age)
        for _ in range(GUESSES):
            guess = {
                f"weights/{name}": spread * np.moveaxis(normals(counter, *weight.shape[1:]), -1, 0)
                for name, weight in sorted(group(arrays, "weights").items())
            }
            marks = self.marker.marks(arrays | guess, TRAIN)
            better = marks.loss[:, 0] < arrays["optimizer/least_loss"]
            guess |= {
                "optimizer/least_loss": marks.loss[:, 0],
                "optimizer/its_errors": marks.miss[:, 0],
            }
            for key, array in select(guess, better).items():
                arrays[key][better] = array
        self.steps += self.recipe.epoch_steps
        means = arrays["optimizer/least_loss"], arrays["optimizer/its_errors"].clip(max=1)
        return Tally(*(np.array(own, float) for own in (*means, np.ones(len(self.live)))))
