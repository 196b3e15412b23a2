"""Frozen learners whose state can be copied, so that strings which begin alike share their steps.

A `memory` is the whole state of each learner after each of several strings: `[string, number,
learner]`. A margin is by how much an answer is right, and is infinite where none is asked for.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Cohort, Engine, Population, Rule, Steps, Tensors, count, select
from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Sample
from slotlab.tasks.transforms.language import Level
from slotlab.training.model.learner import frozen
from slotlab.training.setup import Setup
from slotlab.training.targets import Targets
from slotlab.training.types import StepResult

Floats = NDArray[np.float32]
Numbers = NDArray[Any]
NUMBERS_AT_ONCE = 250_000  # of memory, so that it stays in the cache


class Nets:
    def __init__(
        self, setup: Setup, backend: Backend, machine: Machine, learners: Population
    ) -> None:
        self.setup, self.backend, self.machine = setup, backend, machine
        self.learners, self.count = frozen(learners), count(learners)
        self.sizes = {k: math.prod(shape) for k, shape in setup.learner.state_shapes.items()}
        self.at_once = max(16, NUMBERS_AT_ONCE // (self.count * (4 + sum(self.sizes.values()))))

    def born(self) -> Floats:
        return self.memory_of(self.learners)

    def memory_of(self, copies: Population) -> Floats:
        """The `memory` of a population in which all the learners come once for each string."""
        states = [copies[f"state/{k}"].reshape(-1, self.count, n) for k, n in self.sizes.items()]
        empty = np.zeros((count(copies) // self.count, self.count, 0), np.float32)
        return np.ascontiguousarray(np.concatenate([empty, *states], 2).mT)

    def step(self, memory: Floats, states: Numbers, symbols: Numbers) -> Steps:
        """The `memory`, `margin` and `answer` after these `[string, learner]` transitions."""
        records = self._branching.run(self.cases(states, symbols) | {"memory": memory})
        return {"memory": memory} | records

    def spread(
        self, memory: Floats, levels: Sequence[Level], first: int = 0, depth: int = 0
    ) -> Iterator[tuple[int, int, Steps]]:
        """Walks a tree from its roots. Each item is a depth, a first string there, and records."""
        level = levels[depth]
        start, stop = level.parent.searchsorted([first, first + len(memory)]).tolist()
        for at in range(start, stop, self.at_once):
            parent, state, symbol = (a[at : min(at + self.at_once, stop)] for a in level)
            records = self.step(memory[parent - first], state[:, None], symbol[:, None])
            yield depth, at, records
            if depth + 1 < len(levels):
                yield from self.spread(records["memory"], levels, at, depth + 1)

    def copies(self, rows: Numbers) -> Cohort:
        """A cohort of these learners in their initial state, whose `run` records the `margin`."""
        return self._following().load(select(self.learners, rows))

    def ready_for_threads(self) -> bool:
        """Compiles now, and says whether threads are safe. On torch they would share a module."""
        start = np.zeros((1, 1), np.int64)
        self.step(self.born(), start, start)
        self.copies(np.arange(self.count)).run(self.cases(start, start))
        return self._following().name == self._branching_engine().name == "lanes"

    def cases(self, states: Numbers, symbols: Numbers, learners: int = 0) -> Steps:
        machine, at = self.machine, (states, symbols)
        fields = symbols, machine.response[at], symbols, machine.numbers_of(at)
        cases = self.setup.encoding.with_targets(Targets.of(machine)).cases(Sample(*fields))  # type: ignore[arg-type]
        width = learners or self.count
        return {k: np.broadcast_to(a, (*a.shape[:-1], width)) for k, a in cases.items()}

    def _following(self) -> Engine:
        rule = Rule(self._follow, None, 1, self.setup.encoding.shapes)
        return self.backend.engine(self.setup.computation("following", rule, lambda: self.learners))

    def _branching_engine(self) -> Engine:
        size = sum(self.sizes.values())
        shapes = self.setup.encoding.shapes | ({"memory": (size,)} if size else {})
        rule = Rule(self._branch, None, 1, shapes)
        computation = self.setup.computation("branching", rule, lambda: self._stateless)
        return self.backend.engine(computation)

    @cached_property
    def _branching(self) -> Cohort:
        return self._branching_engine().load(self._stateless)

    @property
    def _stateless(self) -> Population:
        return {key: array for key, array in self.learners.items() if not key.startswith("state/")}

    def _branch(self, weights: Tensors, fixed: Tensors, _: Tensors, case: Tensors) -> StepResult:
        setup, shapes = self.setup, self.setup.learner.state_shapes
        parts = torch.split(case["memory"], list(self.sizes.values())) if shapes else []
        state = {k: part.view(shapes[k]) for k, part in zip(shapes, parts, strict=True)}
        after, outputs = setup.learner.step(weights, fixed, state, setup.encoding.inputs(case))
        logits = setup.encoding.logits(outputs, case)
        answer = torch.arange(len(logits)).float().where(logits == logits.amax(), -1).amax()
        records = {"margin": self._margin(outputs, case), "answer": answer}
        if shapes:
            records["memory"] = torch.cat([after[k].flatten() for k in shapes])
        return {}, records

    def _follow(
        self, weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors
    ) -> StepResult:
        setup = self.setup
        after, outputs = setup.learner.step(weights, fixed, state, setup.encoding.inputs(case))
        return after, {"margin": self._margin(outputs, case)}

    def _margin(self, outputs: torch.Tensor, case: Tensors) -> Any:
        return self.setup.encoding.margin(outputs, case).where(case["response"] >= 0, math.inf)
