"""Frozen learners on one fresh stream: first intact, and then with each slot disturbed."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Engine, Population, Steps, group, named
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.training.analysis import decoding
from slotlab.training.analysis.observer import observed
from slotlab.training.evaluation import Examiner
from slotlab.training.slots import Slots

Floats = NDArray[np.float64]

HORIZON = 50  # steps over which retention is followed
LARGEST = 1e6  # a diverged learner's values are cut to this


class Session:
    """Each result is `[learner, slot, ...]`, or `[learner]` for one slot."""

    def __init__(
        self,
        engine: Engine,
        population: Population,
        slots: Slots,
        examiner: Examiner,
        steps: int,
    ) -> None:
        self.engine, self.slots, self.machine = engine, slots, examiner.machine
        self.learners = observed(population)
        stream = Stream.start(population["seed"], Purpose.ANALYSIS)
        self.sample = examiner.natural.draw(stream, steps)
        self.cases = examiner.cases(self.sample)
        self.intact = engine.load(self.learners).run(self.cases)
        self.states = list(named("state", group(self.learners, "state")))

    def openness(self, gate: str) -> Floats:
        """The gate's mean at each symbol; NaN at one that never came."""
        name, symbols = f"gate/{gate}", len(self.machine.symbols)
        parts = [self._values(self.intact, [name], s).mean(1) for s in range(self.slots.count)]
        means, counts = decoding.class_means(np.stack(parts, 1), self.sample.symbol.T, symbols)
        return np.where(counts > 0, means, np.nan)

    def readable(self) -> dict[str, Floats]:
        """By task variable, how well it can be read from the slot's state."""
        own = (self._values(self.intact, self.states, s) for s in range(self.slots.count))
        scores = [[decoding.readable(v, *labels) for labels in self._labels.values()] for v in own]
        return {
            name: np.stack([own[k] for own in scores], 1) for k, name in enumerate(self._labels)
        }

    def explained(self) -> dict[str, Floats]:
        """By task variable, its largest share of the variance in any one of the slot's states."""
        shares = {
            name: np.zeros((len(self._error_rate), self.slots.count)) for name in self._labels
        }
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
        """The rise when the slot works as ever, but starts each step from its mean state."""
        clamp = {}
        for name, mean in self._mean_state.items():
            clamp[name.replace("state", "fixed/clamp")] = mean
            clamp[name.replace("state", "fixed/clamped")] = np.broadcast_to(
                self.slots.members(name, slot), mean.shape
            ).astype(np.float32)
        return self._cost(clamp)

    def retention(self, slot: int) -> Floats:
        """The mean number of steps for which the slot still shows a change to its state.

        Its state is set to its mean, and then followed beside the intact run's.
        """
        cohort, stream = self.engine.load(self.learners), self.cases
        lasting, made = np.zeros((2, len(self._error_rate)))
        for start in range(HORIZON, len(self.sample.symbol) - HORIZON + 1, HORIZON):
            for name, mean in self._mean_state.items():
                was = np.moveaxis(self.intact[name][start - 1], -1, 0)
                cohort.arrays[name][...] = np.where(self.slots.members(name, slot), mean, was)
            first = {
                name: np.moveaxis(cohort.arrays[name], 0, -1)[None].copy() for name in self.states
            }
            later = cohort.run(
                {key: array[start : start + HORIZON] for key, array in stream.items()}
            )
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
        own = np.concatenate(
            [records[name][:, self.slots.members(name, slot)] for name in names], 1
        )
        return np.ascontiguousarray(np.nan_to_num(own.clip(-LARGEST, LARGEST), copy=False).T, float)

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
        states = self.machine.following[self.machine.walk(self.sample.symbol)]
        return {
            name: (np.ascontiguousarray(values[states].T), int(values.max()) + 1)
            for name, values in self.machine.variables.items()
        }
