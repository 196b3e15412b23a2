"""Each learner's training cases, with its frozen units' values on them."""

import numpy as np

from slotlab.engine.backend import Backend, Computation
from slotlab.engine.rule import Population, Rule, Tensors, select
from slotlab.tasks.data.rows import RowSampler
from slotlab.tasks.data.splits import TRAIN, VALIDATION
from slotlab.tasks.machine import EveryCase, Machine
from slotlab.tasks.sampler import Purpose, Sample, Sampler, Stream, hashed, uniforms
from slotlab.tasks.task import required
from slotlab.training import audit
from slotlab.training.model.learner import frozen
from slotlab.training.setup import Setup
from slotlab.training.types import Floats, Rows, StepResult


class Batches:
    """Arrays are `[learner, ..., case]`. A batch is a truth table, rows, or part of a stream."""

    def __init__(
        self, setup: Setup, backend: Backend, sampler: Sampler, learners: int, validation: float
    ) -> None:
        """`validation` is the share of the cases to hold out."""
        self.setup, self.backend, self.sampler = setup, backend, sampler
        self.validation = validation
        self.inputs, cases = 1 + len(setup.task.inputs), setup.epoch_steps
        tasks = [stage.task for stage in setup.curriculum.stages]
        recurrent = setup.learner.state_size > 0
        self.finite = {
            t: EveryCase(required(Machine, t), recurrent) for t in tasks if t.truth_table
        }
        self.seen = np.zeros((learners, self.inputs + setup.learner.units, cases), np.float32)
        self.target = np.zeros((learners, setup.task.outputs, cases), np.float32)
        self.counted, self.held = np.zeros((2, learners, cases), np.float32)

    def draw(self, arrays: Population, rows: Rows) -> None:
        """Draws new batches for these learners, from the stages that they are in."""
        task, stages = self.setup.task, arrays["curriculum/stage"][rows]
        sample, ranks = self._sample(arrays, rows, stages)
        audit.read(self.setup, arrays, sample.symbol, batches=rows)
        response, asked = sample.response.T, sample.response.T >= 0
        self.seen[rows, 0] = 1
        inputs, targets = self.setup.encoding.values(select(frozen(arrays), rows), sample)
        self.seen[rows, 1 : self.inputs] = inputs.mT
        if targets is not None:
            self.target[rows] = targets.mT
        else:  # a single output is that of the second response
            classes = np.arange(len(task.responses))[-task.outputs :]
            self.target[rows] = (response[:, None] == classes[:, None]) - 0.5
        held = ranks <= self.validation
        self.counted[rows], self.held[rows] = asked & ~held, asked & held
        if arrays["fixed/model/installed"][rows].any():
            cohort = self.backend.engine(self._hidden_values()).load(select(frozen(arrays), rows))
            records = cohort.run(self.setup.encoding.cases(sample))
            self.seen[rows, self.inputs :] = records["hidden"].T

    def _rows(self, sampler: RowSampler, seeds: Rows, stages: Rows) -> tuple[Sample, Floats]:
        """The training rows, and then the validation rows, whose rank of 0 holds them out."""
        steps, held = self.setup.epoch_steps, self.setup.task.validation_rows
        parts = [
            sampler.first(seeds, stages, part, length)
            for part, length in ((TRAIN, steps - held), (VALIDATION, held))
        ]
        ranks = np.tile(np.arange(steps) < steps - held, (len(seeds), 1)).astype(float)
        return Sample._make(map(np.concatenate, zip(*parts, strict=True))), ranks

    def _sample(self, arrays: Population, rows: Rows, stages: Rows) -> tuple[Sample, Floats]:
        """The steps, and a rank in (0, 1] for each. The lowest ranks are held out first."""
        steps, seeds = self.setup.epoch_steps, arrays["seed"][rows]
        if isinstance(self.sampler, RowSampler):
            return self._rows(self.sampler, seeds, stages)
        ranks = np.tile(np.arange(steps, 0, -1) / steps, (len(rows), 1))
        if not self.finite:
            starts = self.sampler.starts[stages].astype(np.uint32)
            stream = Stream(arrays["stream/counter"][rows], starts, seeds)
            sample = self.sampler.draw(stream, steps)
            arrays["stream/counter"][rows] = stream.counter
            return sample, ranks
        sample = Sample._make(map(np.zeros_like, Sample.empty(steps, len(rows))))
        sample.response[:] = -1
        for stage in np.unique(stages):
            table, in_stage = self.finite[self.setup.curriculum.stages[stage].task], stages == stage
            symbols, responses = table.symbols, table.responses
            sample.symbol[: len(symbols), in_stage] = symbols[:, None]
            sample.response[: len(symbols), in_stage] = responses[:, None]
            counter = hashed(seeds[in_stage], Purpose.VALIDATION, 0)
            draws = uniforms(counter, int(table.cases.max()) + 1)
            places = 1 + draws.argsort(0, kind="stable").argsort(0)
            ranks[in_stage, : len(symbols)] = places[table.cases].T / len(places)
        return sample, ranks

    def _hidden_values(self) -> Computation:
        setup = self.setup

        def step(weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors) -> StepResult:
            shown = setup.learner.activations(weights, fixed, state, setup.encoding.inputs(case))
            after = dict.fromkeys(state, shown["hidden"])
            return after, {"hidden": shown["hidden"]}

        rule = Rule(step, None, 1, setup.encoding.shapes)
        return setup.computation("hidden", rule, setup.frozen_example)
