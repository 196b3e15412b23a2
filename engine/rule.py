"""What the engine runs: a learning rule written for one learner, and a population of them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Tensors = dict[str, Tensor]

Population = dict[str, NDArray[Any]]
"""Arrays of shape `[learner, ...]`, named `group/name`. It is also the checkpoint."""

Steps = dict[str, NDArray[Any]]
"""Arrays of shape `[step, ..., learner]`: the cases going in, or the records coming out."""

GROUPS = ("weights", "fixed", "state", "optimizer")
"""The float32 groups that a rule sees. Arrays in any other group pass through untouched."""

VECTOR = 16  # learners in the widest SIMD vector. A part-filled one may take as long


class Unsupported(Exception):
    """Lanes lacks the operation that the message names."""


@dataclass(frozen=True)
class Rule:
    """How one learner takes a step and learns, in plain torch.

    `step(weights, fixed, state, case)` gives the next state and that step's records. After each
    `window` steps, the gradient of the mean of the record `"loss"` goes to
    `update(weights, gradients, optimizer, fixed)`, which gives new weights and optimiser state.
    State carries on into the next window, but its gradient does not.

    `fixed` is whatever belongs to a learner without being learnt, such as its learning rate.
    A rule with no `update` can only be run frozen.
    """

    step: Callable[[Tensors, Tensors, Tensors, Tensors], tuple[Tensors, Tensors]]
    update: Callable[[Tensors, Tensors, Tensors, Tensors], tuple[Tensors, Tensors]] | None
    window: int
    case_shapes: Mapping[str, tuple[int, ...]]


class Cohort(Protocol):
    """A population loaded into a back end. Between calls, read and write `arrays` in place."""

    arrays: Population

    def train(self, cases: Steps) -> Steps:
        """Learn from a whole number of windows."""

    def run(self, cases: Steps) -> Steps:
        """Take any number of steps with frozen weights. Only the state moves."""

    def kept(self, rows: NDArray[Any]) -> "Cohort":
        """A cohort of these learners alone."""


class Engine(Protocol):
    name: str

    def hold(self, array: NDArray[Any]) -> Any:
        """The array, where the back end works. What is drawn from such an array stays there."""

    def load(self, population: Population) -> Cohort:
        """Copy a population in. It may lack the `optimizer` group if it will not train."""

    def repeat(self, population: Population, cases: Steps, until: str) -> tuple[Population, Steps]:
        """Train on one window again and again, until every learner has set the array `until`.

        The results are the learners and the last window's records. The rule must leave a learner
        as it is once that is set, for it may be given any number of further windows.
        """


def group[T](arrays: Mapping[str, T], name: str) -> dict[str, T]:
    """`group({"state/0": a, "weights/w": b}, "state")` is `{"0": a}`."""
    prefix = name + "/"
    return {key[len(prefix) :]: value for key, value in arrays.items() if key.startswith(prefix)}


def named[T](name: str, arrays: Mapping[str, T]) -> dict[str, T]:
    """The inverse of `group`."""
    return {f"{name}/{key}": value for key, value in arrays.items()}


def select(population: Population, learners: NDArray[Any]) -> Population:
    return {key: array[learners] for key, array in population.items()}


def count(arrays: Mapping[str, NDArray[Any]]) -> int:
    """The learners in a population, or the steps in cases."""
    return len(next(iter(arrays.values())))


def shapes_of(population: Population) -> dict[str, tuple[int, ...]]:
    """The shapes of one learner's arrays, of those that a rule sees."""
    return {key: a.shape[1:] for key, a in population.items() if key.split("/")[0] in GROUPS}


def vectors(learners: float | np.integer) -> int:
    """How many SIMD vectors so many learners fill."""
    return math.ceil(learners / VECTOR)
