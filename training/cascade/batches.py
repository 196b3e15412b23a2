"""Each learner's training cases, with its frozen units' values on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, Rule, Tensors, group, select
from slotlab.tasks.data.splits import TRAIN, VALIDATION
from slotlab.tasks.sampler import Purpose, Sample, Sampler, Stream, hashed, uniforms
from slotlab.training.backends import Backend
from slotlab.training.evaluation import Paper
from slotlab.training.generalisation import audit
from slotlab.training.learner import frozen
from slotlab.training.recipe import Recipe

Rows = NDArray[np.int64]


class Batches:
    """Arrays are `[learner, ..., case]`. A batch is a whole quiz, or a stretch of the stream."""

    def __init__(self, recipe: Recipe, backend: Backend, sampler: Sampler, learners: int) -> None:
        self.recipe, self.backend, self.sampler = recipe, backend, sampler
        self.inputs, cases = 1 + len(recipe.machine.inputs), recipe.epoch_steps
        machines = [stage.machine for stage in recipe.curriculum.stages]
        self.papers = {
            machine: Paper(recipe, machine) for machine in machines if machine.truth_table
        }
        self.seen = np.zeros((learners, self.inputs + recipe.learner.units, cases), np.float32)
        self.target = np.zeros((learners, recipe.machine.outputs, cases), np.float32)
        self.counted, self.held = np.zeros((2, learners, cases), np.float32)

    def draw(self, arrays: Population, rows: Rows) -> None:
        """New batches for these learners, from the stages that they are in."""
        machine, stages = self.recipe.machine, arrays["curriculum/stage"][rows]
        sample, ranks = self._sample(arrays, rows, stages)
        audit.read(self.recipe, arrays, sample.symbol, batches=rows)
        response, asked = sample.response.T, sample.response.T >= 0
        self.seen[rows, 0] = 1
        inputs, targets = self._values(arrays, rows, sample)
        self.seen[rows, 1 : self.inputs] = inputs.mT
        if targets is not None:
            self.target[rows] = targets.mT
        else:  # a single output is that of the second response
            classes = np.arange(len(machine.responses))[-machine.outputs :]
            self.target[rows] = (response[:, None] == classes[:, None]) - 0.5
        assert self.recipe.phases
        held = ranks <= self.recipe.phases.validation
        self.counted[rows], self.held[rows] = asked & ~held, asked & held
        if arrays["fixed/model/installed"][rows].any():
            engine = self.backend.aid("hidden", self.recipe, self._recording)
            cohort = engine.load(select(frozen(arrays), rows))
            self.seen[rows, self.inputs :] = cohort.run(self.recipe.encoding.cases(sample))[
                "hidden"
            ].T

    def _values(self, arrays: Population, rows: Rows, sample: Sample) -> tuple[Any, Any]:
        """The inputs and any numeric targets, as `[learner, case, ...]`."""
        machine, at = self.recipe.machine, sample.symbol.T
        if not machine.lesson:
            targets = self.recipe.encoding.targets
            return machine.features[at], targets and np.moveaxis(
                targets.cases(sample)["target"], -1, 0
            )
        own = {key: array[rows, None] for key, array in group(arrays, "fixed/scaling").items()}
        x = np.nan_to_num((machine.lesson.data.x[at] - own["shift"]) * own["scale"])
        y = (machine.lesson.data.y[at] - own["target_shift"]) * own["target_scale"]
        return x, None if machine.targets is None else y

    def _rows(self, seeds: Rows, stages: Rows) -> tuple[Sample, NDArray[np.float64]]:
        """The training rows, and then those for validation, which come first in holding out."""
        sampler: Any = self.sampler
        steps = self.recipe.epoch_steps
        held = sampler.lesson.counts[VALIDATION] * self.recipe.validates
        parts = [
            sampler.first(seeds, stages, part, length)
            for part, length in ((TRAIN, steps - held), (VALIDATION, held))
        ]
        ranks = np.tile(np.arange(steps) < steps - held, (len(seeds), 1)).astype(float)
        return Sample._make(map(np.concatenate, zip(*parts, strict=True))), ranks

    def _sample(
        self, arrays: Population, rows: Rows, stages: Rows
    ) -> tuple[Sample, NDArray[np.float64]]:
        """The steps, and where in (0, 1] each comes in the order of holding out."""
        steps, seeds = self.recipe.epoch_steps, arrays["seed"][rows]
        if self.recipe.fit:
            return self._rows(seeds, stages)
        ranks = np.tile(np.arange(steps, 0, -1) / steps, (len(rows), 1))
        if not self.papers:
            stream = Stream(
                arrays["stream/counter"][rows], self.sampler.starts[stages].astype(np.uint32), seeds
            )
            sample = self.sampler.draw(stream, steps)
            arrays["stream/counter"][rows] = stream.counter
            return sample, ranks
        sample = Sample._make(map(np.zeros_like, Sample.empty(steps, len(rows))))
        sample.response[:] = -1
        for stage in np.unique(stages):
            paper, own = self.papers[self.recipe.curriculum.stages[stage].machine], stages == stage
            symbols, responses, *_ = paper.script
            sample.symbol[: len(symbols), own] = symbols[:, None]
            sample.response[: len(symbols), own] = responses[:, None]
            draws = uniforms(hashed(seeds[own], Purpose.VALIDATION, 0), int(paper.cases.max()) + 1)
            places = 1 + draws.argsort(0, kind="stable").argsort(0)
            ranks[own, : len(symbols)] = places[paper.cases].T / len(places)
        return sample, ranks

    def _recording(self) -> tuple[Rule, Population]:
        recipe = self.recipe

        def step(
            weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors
        ) -> tuple[Tensors, Tensors]:
            shown = recipe.learner.activations(weights, fixed, state, recipe.encoding.inputs(case))
            after = dict.fromkeys(state, shown["hidden"])
            return after, {"hidden": shown["hidden"]}

        return Rule(step, None, 1, recipe.encoding.shapes), frozen(recipe.population([0]))
