"""A quadratic penalty holds each weight near an anchor, by its importance to earlier tasks.

EWC    loss + strength / 2 × Σ importance × (weight − anchor)²
SI     loss + strength     × Σ importance × (weight − anchor)²
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from torch import Tensor

from slotlab.engine.rule import Population, Rule, Tensors, group, named, select
from slotlab.tasks.sampler import Purpose, Stream, hashed, uniforms
from slotlab.training.model.learner import frozen
from slotlab.training.remedies.remedy import BOUNDARIES, ONE_HEAD, Boundary, Remedy, Strength
from slotlab.training.setup import Setup
from slotlab.training.types import StepResult

FEWEST_WINDOWS = 10  # each gives one sample of the Fisher information
Damping = Annotated[float, Field(gt=0, description="added to the squared length of a move")]


@dataclass(frozen=True)
class EWC(Remedy):
    """Elastic weight consolidation: importance is Fisher information (Kirkpatrick et al. 2017)."""

    strength: Strength = 1.0
    samples: Annotated[
        int, Field(ge=1, le=1_000_000, description="steps that estimate the information")
    ] = 400

    description, refuses, told = "the remedy ewc", ONE_HEAD, (BOUNDARIES,)

    def rule_arrays(self, setup: Setup, models: Population) -> Population:
        return _anchors(models)

    def penalised(
        self, setup: Setup, name: str, weight: Tensor, gradient: Tensor, fixed: Tensors
    ) -> Tensor:
        return gradient + _penalty_gradient(setup, name, weight, fixed, fixed["remedy/strength"])

    def consolidate(self, setup: Setup, arrays: Population, boundary: Boundary) -> None:
        """The tasks' penalties add up to one, whose anchor is the weighted mean of theirs."""
        rows = boundary.rows
        for name, information in self._fisher(setup, arrays, boundary).items():
            importance, anchor = arrays[f"fixed/importance/{name}"], arrays[f"fixed/anchor/{name}"]
            importance[rows] = total = importance[rows] + information
            share = np.divide(information, total, out=np.ones_like(total), where=total > 0)
            anchor[rows] += share * (arrays[f"weights/{name}"][rows] - anchor[rows])

    def _fisher(self, setup: Setup, arrays: Population, boundary: Boundary) -> Population:
        """The diagonal Fisher information, on fresh steps of the stage that was left.

        The steps' signs are independent, so the square of their sum has the mean of their squares.
        """
        learners, window = select(frozen(arrays), boundary.rows), setup.training.window
        learners |= named("optimizer", _zeros(learners))
        fisher = setup.computation("fisher", _fisher_rule(setup), lambda: learners)
        engine = boundary.backend.engine(fisher)
        seeds, epochs = (arrays[key][boundary.rows] for key in ("seed", "progress/epochs"))
        starts = boundary.sampler.starts[boundary.left].astype(np.uint32)
        stream = Stream(hashed(seeds, Purpose.REMEDY, 2 * epochs), starts, seeds)
        counter, cohort = hashed(seeds, Purpose.REMEDY, 2 * epochs + 1), engine.load(learners)
        windows = max(FEWEST_WINDOWS, math.ceil(self.samples / window))
        for first in range(0, windows, most := max(1, 512 // window)):
            steps = min(most, windows - first) * window
            signs = np.copysign(1, uniforms(counter, steps, setup.task.outputs) - 0.5)
            cases = setup.encoding.cases(boundary.sampler.draw(stream, steps))
            cohort.train(cases | {"signs": signs})
        squares = group(cohort.arrays, "optimizer")
        return {name: total * np.float32(window / windows) for name, total in squares.items()}


@dataclass(frozen=True)
class SynapticIntelligence(Remedy):
    """Importance is how much a weight's own path lowered the loss (Zenke et al. 2017)."""

    strength: Strength = 0.1
    damping: Damping = 0.1

    told = (BOUNDARIES,)

    def rule_arrays(self, setup: Setup, models: Population) -> Population:
        return _anchors(models) | {f"optimizer/{k}/path": z for k, z in _zeros(models).items()}

    def penalised(
        self, setup: Setup, name: str, weight: Tensor, gradient: Tensor, fixed: Tensors
    ) -> Tensor:
        scale = 2 * fixed["remedy/strength"]
        return gradient + _penalty_gradient(setup, name, weight, fixed, scale)

    def after_update(self, gradient: Tensor, change: Tensor, kept: Tensors) -> Tensors:
        return {"path": kept["path"] - gradient * change}

    def consolidate(self, setup: Setup, arrays: Population, boundary: Boundary) -> None:
        """A path that raised the loss counts as 0: a negative importance would repel the weight."""
        rows = boundary.rows
        for name, weight in group(arrays, "weights").items():
            path, anchor = arrays[f"optimizer/{name}/path"], arrays[f"fixed/anchor/{name}"]
            moved = np.square(weight[rows] - anchor[rows]) + np.float32(self.damping)
            arrays[f"fixed/importance/{name}"][rows] += np.maximum(path[rows], 0) / moved
            path[rows], anchor[rows] = 0, weight[rows]


def _penalty_gradient(
    setup: Setup, name: str, weight: Tensor, fixed: Tensors, scale: Tensor
) -> Tensor:
    """Under SGD, a penalty whose stiffness is above 1 / rate would overshoot, and soon diverge."""
    stiffness = scale * fixed[f"importance/{name}"]
    if setup.training.optimizer == "sgd":
        stiffness = stiffness.minimum(fixed["training/learning_rate"].reciprocal())
    return stiffness * (weight - fixed[f"anchor/{name}"])


def _zeros(models: Population) -> Population:
    return {name: np.zeros_like(weight) for name, weight in group(models, "weights").items()}


def _anchors(models: Population) -> Population:
    anchors = {name: weight.copy() for name, weight in group(models, "weights").items()}
    return named("fixed/anchor", anchors) | named("fixed/importance", _zeros(models))


def _fisher_rule(setup: Setup) -> Rule:
    """A rule that changes no weight, and adds up the squares of the gradients."""

    def step(weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors) -> StepResult:
        state, outputs = setup.learner.step(weights, fixed, state, setup.encoding.inputs(case))
        head = setup.encoding.head(outputs, case)
        projected = (head * setup.encoding.loss.hessian_sample(head.detach(), case["signs"])).sum()
        return state, {"loss": projected * (case["response"] >= 0)}

    def update(
        weights: Tensors, gradients: Tensors, totals: Tensors, fixed: Tensors
    ) -> tuple[Tensors, Tensors]:
        return {}, {name: totals[name] + gradients[name].square() for name in totals}

    shapes = setup.encoding.shapes | {"signs": (setup.task.outputs,)}
    return Rule(step, update, setup.training.window, shapes)
