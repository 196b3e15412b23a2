"""Scores frozen learners on their training, validation or test rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population, Rule, Tensors, count
from slotlab.tasks.data.rows import RowSampler, RowTask
from slotlab.tasks.data.splits import TEST, TRAIN, VALIDATION
from slotlab.tasks.task import required
from slotlab.training.encodings.rows import RowEncoding
from slotlab.training.model.learner import frozen
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table, flat_table
from slotlab.training.types import Floats, StepResult

NUMBERS_AT_ONCE = 2_000_000
PARTS = {"train": TRAIN, "validation": VALIDATION, "test": TEST}


class Marks(NamedTuple):
    """Means over rows, as `[learner, head]`; and `[learner, class]` counts for the main head."""

    loss: Floats
    miss: Floats
    trials: NDArray[np.int64]
    errors: NDArray[np.int64]


class RowEvaluator:
    def __init__(self, setup: Setup, backend: Backend) -> None:
        assert isinstance(setup.encoding, RowEncoding)
        self.setup, self.backend, self.encoding = setup, backend, setup.encoding
        task = required(RowTask, setup.task)  # numbered, so that each row reaches its stage's head
        self.sampler, self.data = RowSampler([task]), task.data

    def marks(self, population: Population, part: int, most: int | None = None) -> Marks:
        """Scores the learners on a part of their splits, or on its first `most` rows."""
        from slotlab.tasks.draws import add_up

        learners, classes = frozen(population), len(self.setup.task.responses)
        rule = Rule(self._step, None, 1, self.encoding.shapes)
        minibatch = self.encoding.minibatch
        heads = self.setup.computation("heads", rule, lambda: learners, minibatch)
        cohort = self.backend.engine(heads).load(learners)
        size, totals = count(learners), np.zeros((3, len(self.data.heads), count(learners)))
        counts = np.zeros((2, size * classes), np.int64)
        numbers = minibatch * size * (len(self.data.inputs) + 4 * len(self.data.heads))
        at_once = minibatch * max(1, NUMBERS_AT_ONCE // numbers)
        for sample in self.sampler.every(population["seed"], part, at_once, most):
            records = cohort.run(self.encoding.cases(sample))
            for total, key in zip(totals, ("losses", "misses", "known"), strict=True):
                add_up(total, records[key])
            cell, asked = np.arange(size) * classes + sample.response, sample.response >= 0
            kinds = asked, asked & (records["misses"][:, 0] > 0)
            counts += [np.bincount(cell[kind], minlength=size * classes) for kind in kinds]
        loss, miss = (totals[:2] / np.where(totals[2], totals[2], np.nan)).mT
        return Marks(loss, miss, *counts.reshape(2, size, classes))

    def final_test(self, population: Population) -> tuple[Table, dict[str, Table]]:
        """The main head's scores on each part, and the tables `errors` and `heads`."""
        marks = {name: self.marks(population, part) for name, part in PARTS.items()}
        main, seeds = self.data.heads[0], population["seed"]
        scores: Table = {"test_accuracy": np.full(len(seeds), np.nan)}
        measure = "accuracy" if main.classes else "rmse"
        for name, marked in marks.items():
            scores[f"{name}_loss"] = marked.loss[:, 0]
            scores[f"{name}_{measure}"] = self.scores(population, marked.miss)[:, 0]
        tested, commonest = marks["test"].trials, marks["train"].trials.argmax(1)[:, None]
        missed = tested * (np.arange(tested.shape[1]) != commonest)
        majority = 1 - missed.sum(1) / tested.sum(1)
        scores["majority_accuracy"] = majority + (0 if main.classes else np.nan)
        if "best/epoch" in population:
            scores["best_epoch"] = population["best/epoch"][:, 0].astype(float)
        if not main.classes:
            scores["baseline_rmse"] = self._baseline(population)
        errors = {
            "seed": np.repeat(seeds, len(main.classes)),
            "trial_type": np.tile(np.array(main.classes, str), len(seeds)),
        }
        counted = {"trials": tested, "errors": marks["test"].errors, "majority_errors": missed}
        errors |= {key: n[:, : len(main.classes)].ravel() for key, n in counted.items()}
        heads = {"heads": self._heads(population, marks["test"])} if self.data.heads[1:] else {}
        return scores, {"errors": errors} | heads

    def scores(self, population: Population, miss: Floats) -> Floats:
        """An accuracy, or a root mean squared error in the target's original units."""
        classes = [bool(head.classes) for head in self.data.heads]
        rmse = np.sqrt(miss) / population["fixed/scaling/target_scale"] * self.data.y_units.unit
        return np.where(classes, 1 - miss, rmse)

    def _heads(self, population: Population, test: Marks) -> Table:
        """Each head's test score, as of the epoch that was best for that head."""
        return flat_table(
            seed=population["seed"][:, None],
            head=[head.name for head in self.data.heads],
            measure=["accuracy" if head.classes else "rmse" for head in self.data.heads],
            epoch=population.get("best/epoch", population["progress/epochs"][:, None]),
            test_score=self.scores(population, population.get("best/test", test.miss)),
        )

    def _baseline(self, population: Population) -> Floats:
        """The test error of the training rows' mean."""
        from slotlab.tasks.draws import add_up

        totals = np.zeros((2, count(population)))
        mean = population["fixed/scaling/target_shift"][:, 0]
        for sample in self.sampler.every(population["seed"], TEST, 1024):
            asked = sample.response >= 0
            squares = np.square(self.data.y[sample.symbol, 0] - mean) * asked
            add_up(totals, np.stack([squares, asked], 1))
        return np.asarray(np.sqrt(totals[0] / totals[1]) * self.data.y_units.unit[0])

    def _step(self, weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors) -> StepResult:
        _, outputs = self.setup.learner.step(weights, fixed, state, case["x"])
        return {}, self.encoding.each_head(outputs, fixed, case)
