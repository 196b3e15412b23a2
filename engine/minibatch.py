"""Several cases in one step, for a rule with no state. A weight is then loaded once for all."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from slotlab.engine.rule import (
    Cohort,
    Engine,
    Population,
    Rule,
    Steps,
    Tensors,
    count,
    group,
    named,
)


def minibatched(rule: Rule, size: int) -> Rule:
    """The rule with `size` cases per step. `size` must divide the window of a rule that learns."""

    def step(
        weights: Tensors, fixed: Tensors, state: Tensors, cases: Tensors
    ) -> tuple[Tensors, Tensors]:
        _, records = torch.vmap(rule.step, (None, None, None, 0))(weights, fixed, state, cases)
        loss = {"loss": records["loss"].mean()} if rule.update else {}
        return {}, named("each", records) | loss

    shapes = {key: (size, *shape) for key, shape in rule.case_shapes.items()}
    return replace(rule, step=step, window=max(1, rule.window // size), case_shapes=shapes)


class Minibatched:
    """Wraps the engine of a minibatched rule, so that it takes the original rule's cases."""

    def __init__(self, engine: Engine, size: int) -> None:
        self.engine, self.size, self.name = engine, size, engine.name

    def hold(self, array: NDArray[Any]) -> Any:
        return array

    def load(self, population: Population) -> "MinibatchedCohort":
        return MinibatchedCohort(self.engine.load(population), self.size)

    def repeat(self, population: Population, cases: Steps, until: str) -> tuple[Population, Steps]:
        after, records = self.engine.repeat(population, _folded(cases, self.size), until)
        return after, _unfolded(records, count(cases))


class MinibatchedCohort:
    def __init__(self, cohort: Cohort, size: int) -> None:
        self.arrays, self._cohort, self._size = cohort.arrays, cohort, size

    def train(self, cases: Steps) -> Steps:
        return _unfolded(self._cohort.train(_folded(cases, self._size)), count(cases))

    def run(self, cases: Steps) -> Steps:
        return _unfolded(self._cohort.run(_folded(cases, self._size)), count(cases))

    def kept(self, rows: NDArray[Any]) -> "MinibatchedCohort":
        return MinibatchedCohort(self._cohort.kept(rows), self._size)


def _folded(cases: Steps, size: int) -> Steps:
    if short := -count(cases) % size:
        cases = {key: np.concatenate([a, a[-1:].repeat(short, 0)]) for key, a in cases.items()}
    return {key: array.reshape(-1, size, *array.shape[1:]) for key, array in cases.items()}


def _unfolded(records: Steps, steps: int) -> Steps:
    return {key: a.reshape(-1, *a.shape[2:])[:steps] for key, a in group(records, "each").items()}
