"""Frozen learners on one fresh stream: first intact, and then with each slot disturbed."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.backend import Backend, Computation
from slotlab.engine.rule import Population, Rule, Steps, Tensors, count, group, named, select
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import SequenceTask, required, sampler_of
from slotlab.training.evaluation import decoding
from slotlab.training.model.learner import frozen
from slotlab.training.setup import Setup
from slotlab.training.types import Floats, StepResult

NUMBERS_ON_RECORD = 16_000_000  # at one time
HORIZON = 50  # steps over which retention is followed
LARGEST = 1e6  # a diverged learner's values are cut to this


def slot_measures(
    setup: Setup, backend: Backend, learners: Population
) -> Iterator[tuple[Population, "SlotMeasures"]]:
    """The learners with their measures, a few at a time so that memory stays bounded."""
    slots, task = setup.learner.slots, required(SequenceTask, setup.task)
    assert slots
    width = sum(math.prod(shape) for name, shape in slots.shapes.items() if "/" in name)
    variables = task.variables_after(np.zeros((1, 1), np.int64))
    width += len(task.symbols) + sum(values - 1 for _, values in variables.values())
    size = max(1, NUMBERS_ON_RECORD // (setup.analysis.steps * width))
    for first in range(0, count(learners), size):
        part = select(learners, np.arange(first, min(first + size, count(learners))))
        yield part, SlotMeasures(setup, backend, part)


def recording(setup: Setup) -> Computation:
    """Runs frozen learners, and records their gates and state.

    Where `fixed/clamped` is set, the state is replaced by `fixed/clamp` before each step.
    """
    gates = setup.learner.slots.gates if setup.learner.slots else []

    def step(weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors) -> StepResult:
        free = {k: fixed[f"clamped/{k}"] == 0 for k in state}
        state = {k: s.where(free[k], fixed[f"clamp/{k}"]) for k, s in state.items()}
        after, records = setup.step(weights, fixed, state, case)
        if gates:
            shown = setup.learner.activations(weights, fixed, state, setup.encoding.inputs(case))
            records |= {f"gate/{name}": shown[name] for name in gates}
        return after, records | named("state", after)

    rule = Rule(step, None, 1, setup.encoding.shapes)
    return setup.computation("slots", rule, lambda: _unclamped(setup.population([0])))


def _unclamped(population: Population) -> Population:
    """The learners in their initial state, with nothing clamped."""
    learners = frozen(population)
    for key, array in group(learners, "state").items():
        learners |= {f"fixed/{name}/{key}": np.zeros_like(array) for name in ("clamped", "clamp")}
    return learners


class SlotMeasures:
    """Each result is `[learner, slot, ...]`, or `[learner]` for one slot."""

    def __init__(self, setup: Setup, backend: Backend, population: Population) -> None:
        assert setup.learner.slots
        self.engine, self.slots = backend.engine(recording(setup)), setup.learner.slots
        self.task, self.learners = required(SequenceTask, setup.task), _unclamped(population)
        stream = Stream.start(population["seed"], Purpose.ANALYSIS)
        self.sample = sampler_of(self.task).draw(stream, setup.analysis.steps)
        self.cases = setup.encoding.cases(self.sample)
        self.intact = self.engine.load(self.learners).run(self.cases)
        self.states = list(named("state", group(self.learners, "state")))

    def openness(self, gate: str) -> Floats:
        """The gate's mean at each symbol; NaN at one that never came."""
        name, symbols = f"gate/{gate}", len(self.task.symbols)
        parts = [self._values(self.intact, [name], s).mean(1) for s in range(self.slots.count)]
        means, counts = decoding.class_means(np.stack(parts, 1), self.sample.symbol.T, symbols)
        return np.where(counts > 0, means, np.nan)

    def readable(self) -> dict[str, Floats]:
        """By task variable, how well it can be read from the slot's state."""
        scores: dict[str, list[Floats]] = {name: [] for name in self._labels}
        for slot in range(self.slots.count):
            values = self._values(self.intact, self.states, slot)
            for name, labels in self._labels.items():
                scores[name].append(decoding.readable(values, *labels))
        return {name: np.stack(by_slot, 1) for name, by_slot in scores.items()}

    def explained(self) -> dict[str, Floats]:
        """By task variable, its largest share of the variance in any one of the slot's states."""
        shape = len(self._error_rate), self.slots.count
        shares = {name: np.zeros(shape) for name in self._labels}
        for slot in range(self.slots.count):
            for state in self.states:
                values = self._values(self.intact, [state], slot)
                for name, labels in self._labels.items():
                    share = decoding.explained(values, *labels)
                    shares[name][:, slot] = np.maximum(shares[name][:, slot], share)
        return shares

    def lesion_cost(self, slot: int) -> Floats:
        """The rise in the error rate when every weight that reads the slot is 0."""
        return self._cost(self.slots.lesioned(slot, self.learners))

    def memory_cost(self, slot: int) -> Floats:
        """The rise in the error rate when the slot starts each step from its mean state."""
        clamp = {}
        for name, mean in self._mean_state.items():
            clamp[name.replace("state", "fixed/clamp")] = mean
            members = np.broadcast_to(self.slots.members(name, slot), mean.shape)
            clamp[name.replace("state", "fixed/clamped")] = members.astype(np.float32)
        return self._cost(clamp)

    def retention(self, slot: int) -> Floats:
        """The mean number of steps for which the slot still shows a change to its state.

        Its state is set to its mean, and then followed beside the intact run's.
        """
        cohort = self.engine.load(self.learners)
        lasting, made = np.zeros((2, len(self._error_rate)))
        for start in range(HORIZON, len(self.sample.symbol) - HORIZON + 1, HORIZON):
            for name, mean in self._mean_state.items():
                was = np.moveaxis(self.intact[name][start - 1], -1, 0)
                cohort.arrays[name][...] = np.where(self.slots.members(name, slot), mean, was)
            first = {k: np.moveaxis(cohort.arrays[k], 0, -1)[None].copy() for k in self.states}
            later = cohort.run({k: a[start : start + HORIZON] for k, a in self.cases.items()})
            moved = {
                name: np.concatenate([first[name], later[name]]).clip(-LARGEST, LARGEST)
                - self.intact[name][start - 1 : start + HORIZON].clip(-LARGEST, LARGEST)
                for name in self.states
            }
            distance = np.abs(self._values(moved, self.states, slot)).sum(1)
            lasting += np.minimum(distance[:, 1:], distance[:, :1]).sum(1)
            made += distance[:, 0]
        return lasting / np.where(made > 0, made, np.nan)

    def _cost(self, changes: Population) -> Floats:
        errors = self.engine.load(self.learners | changes).run(self.cases)["error"]
        return np.asarray(errors.sum(0, float) / self._asked - self._error_rate)

    def _values(self, records: Steps, names: list[str], slot: int) -> Floats:
        """The slot's part of these records, as `[learner, feature, step]`."""
        parts = [records[name][:, self.slots.members(name, slot)] for name in names]
        values = np.concatenate(parts, 1).clip(-LARGEST, LARGEST)
        return np.ascontiguousarray(np.nan_to_num(values, copy=False).T, float)

    @cached_property
    def _asked(self) -> NDArray[np.int64]:
        return np.asarray(np.maximum((self.sample.response >= 0).sum(0), 1))

    @cached_property
    def _error_rate(self) -> Floats:
        return np.asarray(self.intact["error"].sum(0, float) / self._asked)

    @cached_property
    def _mean_state(self) -> Population:
        def mean(record: NDArray[np.float32]) -> NDArray[np.float32]:
            by_learner = np.moveaxis(record.clip(-LARGEST, LARGEST), (0, -1), (-1, 0))
            return np.asarray(np.ascontiguousarray(by_learner).mean(-1))

        return {name: mean(self.intact[name]) for name in self.states}

    @cached_property
    def _labels(self) -> dict[str, tuple[decoding.Labels, int]]:
        """Each variable's value after each step, and its number of values."""
        variables = self.task.variables_after(self.sample.symbol)
        return {k: (np.ascontiguousarray(values.T), n) for k, (values, n) in variables.items()}
