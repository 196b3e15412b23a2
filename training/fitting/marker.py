"""Frozen learners on every row of a part of their splits."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, Rule, Tensors, count
from slotlab.tasks.data.rows import RowSampler
from slotlab.tasks.data.splits import TEST, TRAIN, VALIDATION
from slotlab.training.backends import FROZEN_BUNCH, Backend
from slotlab.training.evaluation import Test
from slotlab.training.learner import frozen
from slotlab.training.recipe import Recipe
from slotlab.training.table_buffer import Table

NUMBERS_AT_ONCE = 2_000_000
PARTS = {"train": TRAIN, "validation": VALIDATION, "test": TEST}
Floats = NDArray[np.float64]


class Marks(NamedTuple):
    """Means over rows, as `[learner, head]`; and `[learner, class]` counts for the main head."""

    loss: Floats
    miss: Floats
    trials: NDArray[np.int64]
    errors: NDArray[np.int64]


class Marker:
    """It stands in for the examiner. Nothing solves a task of rows, so it has no probe."""

    def __init__(self, recipe: Recipe, backend: Backend) -> None:
        self.recipe, self.backend, self.sampler = recipe, backend, RowSampler(recipe.machine)
        self.encoding: Any = recipe.encoding
        self.data = self.sampler.lesson.data

    def marks(self, population: Population, part: int, most: int | None = None) -> Marks:
        from slotlab.tasks.draws import add_up

        learners, classes = frozen(population), len(self.recipe.machine.responses)
        rule = Rule(self._step, None, 1, self.encoding.shapes)
        engine = self.backend.aid("heads", self.recipe, lambda: (rule, learners), FROZEN_BUNCH)
        cohort = engine.load(learners)
        size, totals = count(learners), np.zeros((3, len(self.data.heads), count(learners)))
        counts = np.zeros((2, size * classes), np.int64)
        bunch = FROZEN_BUNCH * size * (len(self.data.inputs) + 4 * len(self.data.heads))
        at_once = FROZEN_BUNCH * max(1, NUMBERS_AT_ONCE // bunch)
        for sample in self.sampler.every(population["seed"], part, at_once, most):
            records = cohort.run(self.encoding.cases(sample))
            for total, key in zip(totals, ("losses", "misses", "known"), strict=True):
                add_up(total, records[key])
            cell, asked = np.arange(size) * classes + sample.response, sample.response >= 0
            kinds = asked, asked & (records["misses"][:, 0] > 0)
            counts += [np.bincount(cell[kind], minlength=size * classes) for kind in kinds]
        loss, miss = (totals[:2] / np.where(totals[2], totals[2], np.nan)).mT
        return Marks(loss, miss, *counts.reshape(2, size, classes))

    def final_test(self, recipe: Recipe, population: Population) -> Test:
        """The main head on each part, and every head on the test, as of its own best epoch."""
        marks = {name: self.marks(population, part) for name, part in PARTS.items()}
        main, seeds = self.data.heads[0], population["seed"]
        scores: Table = {"test_accuracy": np.full(len(seeds), np.nan)}
        for name, own in marks.items():
            score = self.scores(population, own.miss)[:, 0]
            scores |= {
                f"{name}_loss": own.loss[:, 0],
                f"{name}_{'accuracy' if main.classes else 'rmse'}": score,
            }
        tested, commonest = marks["test"].trials, marks["train"].trials.argmax(1)[:, None]
        missed = tested * (np.arange(tested.shape[1]) != commonest)
        scores["majority_accuracy"] = (
            1 - missed.sum(1) / tested.sum(1) + (0 if main.classes else np.nan)
        )
        if "best/epoch" in population:
            scores["best_epoch"] = population["best/epoch"][:, 0].astype(float)
        if not main.classes:
            scores["baseline_rmse"] = self._baseline(population)
        errors = {
            "seed": np.repeat(seeds, len(main.classes)),
            "trial_type": np.tile(np.array(main.classes, str), len(seeds)),
        }
        counted = {"trials": tested, "errors": marks["test"].errors, "majority_errors": missed}
        errors |= {key: own[:, : len(main.classes)].ravel() for key, own in counted.items()}
        return Test(scores, errors, {}, {}, self._heads(population, marks["test"]))

    def scores(self, population: Population, miss: Floats) -> Floats:
        """An accuracy, or a root mean squared error in the target's own units."""
        classes = [bool(head.classes) for head in self.data.heads]
        rmse = np.sqrt(miss) / population["fixed/scaling/target_scale"] * self.data.y_units.unit
        return np.where(classes, 1 - miss, rmse)

    def _heads(self, population: Population, test: Marks) -> Table:
        heads, seeds = self.data.heads, population["seed"]
        if len(heads) == 1:
            return {}
        last = population["progress/epochs"][:, None]
        columns: dict[str, Any] = {"seed": seeds[:, None], "head": [head.name for head in heads]}
        columns["measure"] = ["accuracy" if head.classes else "rmse" for head in heads]
        columns["epoch"] = population.get("best/epoch", last)
        columns["test_score"] = self.scores(population, population.get("best/test", test.miss))
        return dict(
            zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True)
        )

    def _baseline(self, population: Population) -> Floats:
        """The test error of the training rows' mean."""
        from slotlab.tasks.draws import add_up

        totals, mean = (
            np.zeros((2, count(population))),
            population["fixed/scaling/target_shift"][:, 0],
        )
        for sample in self.sampler.every(population["seed"], TEST, 1024):
            asked = sample.response >= 0
            add_up(
                totals,
                np.stack([np.square(self.data.y[sample.symbol, 0] - mean) * asked, asked], 1),
            )
        return np.asarray(np.sqrt(totals[0] / totals[1]) * self.data.y_units.unit[0])

    def _step(
        self, weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors
    ) -> tuple[Tensors, Tensors]:
        _, outputs = self.recipe.learner.step(weights, fixed, state, case["x"])
        return {}, self.encoding.each_head(self.recipe.loss, outputs, fixed, case)
