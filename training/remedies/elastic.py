"""A spring ties each weight to an anchor, as stiffly as the weight mattered to earlier tasks.

EWC    loss + strength / 2 × Σ importance × (weight − anchor)²
SI     loss + strength     × Σ importance × (weight − anchor)²
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field
from torch import Tensor

from slotlab.engine.rule import Population, Rule, Tensors, group, named, select
from slotlab.tasks.sampler import Purpose, Stream, hashed, uniforms
from slotlab.training.learner import frozen
from slotlab.training.remedies.remedy import BOUNDARIES, Boundary, Remedy, Strength

if TYPE_CHECKING:
    from slotlab.training.recipe import Recipe

FEWEST_WINDOWS = 10  # each gives one sample of the Fisher information


@dataclass(frozen=True)
class EWC(Remedy):
    """Elastic weight consolidation: importance is Fisher information (Kirkpatrick et al. 2017)."""

    strength: Strength = 1.0
    samples: Annotated[
        int, Field(ge=1, le=1_000_000, description="steps that estimate the information")
    ] = 400

    told = (BOUNDARIES,)

    def equipment(self, recipe: "Recipe", models: Population) -> Population:
        return _springs(models)

    def restrained(
        self, recipe: "Recipe", name: str, weight: Tensor, gradient: Tensor, fixed: Tensors
    ) -> Tensor:
        return gradient + _pull(recipe, name, weight, fixed, fixed["remedy/strength"])

    def consolidate(self, recipe: "Recipe", arrays: Population, boundary: Boundary) -> None:
        """Each task has a spring of its own. Their sum is one spring, at the weighted mean."""
        rows = boundary.rows
        for name, information in self._fisher(recipe, arrays, boundary).items():
            importance, anchor = (
                arrays[f"fixed/{kind}/{name}"] for kind in ("importance", "anchor")
            )
            importance[rows] = total = importance[rows] + information
            share = np.divide(information, total, out=np.ones_like(total), where=total > 0)
            anchor[rows] += share * (arrays[f"weights/{name}"][rows] - anchor[rows])

    def _fisher(self, recipe: "Recipe", arrays: Population, boundary: Boundary) -> Population:
        """The diagonal, with frozen weights on fresh steps of the stage that was left.

        The steps' signs are independent, so the square of their sum has the mean of their squares.
        """
        learners, window = select(frozen(arrays), boundary.rows), recipe.training.window
        learners |= named("optimizer", _zeros(learners))
        engine = boundary.backend.aid("fisher", recipe, lambda: (_fisher_rule(recipe), learners))
        seeds, epochs = (arrays[key][boundary.rows] for key in ("seed", "progress/epochs"))
        starts = boundary.sampler.starts[boundary.left].astype(np.uint32)
        stream = Stream(hashed(seeds, Purpose.REMEDY, 2 * epochs), starts, seeds)
        counter, cohort = hashed(seeds, Purpose.REMEDY, 2 * epochs + 1), engine.load(learners)
        windows = max(FEWEST_WINDOWS, math.ceil(self.samples / window))
        for first in range(0, windows, most := max(1, 512 // window)):
            steps = min(most, windows - first) * window
            signs = np.copysign(1, uniforms(counter, steps, recipe.encoding.outputs) - 0.5)
            cases = recipe.encoding.cases(boundary.sampler.draw(stream, steps))
            cohort.train(cases | {"signs": signs})
        squares = group(cohort.arrays, "optimizer")
        return {name: total * np.float32(window / windows) for name, total in squares.items()}


@dataclass(frozen=True)
class SynapticIntelligence(Remedy):
    """Importance is how much a weight's own path lowered the loss (Zenke et al. 2017)."""

    strength: Strength = 0.1
    damping: Annotated[float, Field(gt=0, description="added to the squared length of a move")] = (
        0.1
    )

    told = (BOUNDARIES,)

    def equipment(self, recipe: "Recipe", models: Population) -> Population:
        return _springs(models) | {f"optimizer/{k}/path": z for k, z in _zeros(models).items()}

    def restrained(
        self, recipe: "Recipe", name: str, weight: Tensor, gradient: Tensor, fixed: Tensors
    ) -> Tensor:
        return gradient + _pull(recipe, name, weight, fixed, 2 * fixed["remedy/strength"])

    def remembered(self, gradient: Tensor, change: Tensor, kept: Tensors) -> Tensors:
        return {"path": kept["path"] - gradient * change}

    def consolidate(self, recipe: "Recipe", arrays: Population, boundary: Boundary) -> None:
        """A path that raised the loss counts as 0: a negative spring would throw the weight off."""
        rows = boundary.rows
        for name, weight in group(arrays, "weights").items():
            path, anchor = arrays[f"optimizer/{name}/path"], arrays[f"fixed/anchor/{name}"]
            moved = np.square(weight[rows] - anchor[rows]) + np.float32(self.damping)
            arrays[f"fixed/importance/{name}"][rows] += np.maximum(path[rows], 0) / moved
            path[rows], anchor[rows] = 0, weight[rows]


def _pull(recipe: "Recipe", name: str, weight: Tensor, fixed: Tensors, scale: Tensor) -> Tensor:
    """Under SGD, a spring that is stiffer than 1 / rate would overshoot, and soon diverge."""
    stiffness = scale * fixed[f"importance/{name}"]
    if recipe.training.optimizer == "sgd":
        stiffness = stiffness.minimum(fixed["training/learning_rate"].reciprocal())
    return stiffness * (weight - fixed[f"anchor/{name}"])


def _zeros(models: Population) -> Population:
    return {name: np.zeros_like(weight) for name, weight in group(models, "weights").items()}


def _springs(models: Population) -> Population:
    anchors = {name: weight.copy() for name, weight in group(models, "weights").items()}
    return named("fixed/anchor", anchors) | named("fixed/importance", _zeros(models))


def _fisher_rule(recipe: "Recipe") -> Rule:
    """It changes no weight, and adds up the squares of the gradients."""

    def step(
        weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors
    ) -> tuple[Tensors, Tensors]:
        state, outputs = recipe.learner.step(weights, fixed, state, recipe.encoding.inputs(case))
        own = recipe.encoding.head(outputs, case)
        tilted = (own * recipe.loss.tilt(own.detach(), case["signs"])).sum()
        return state, {"loss": tilted * (case["response"] >= 0)}

    def update(
        weights: Tensors, gradients: Tensors, totals: Tensors, fixed: Tensors
    ) -> tuple[Tensors, Tensors]:
        return {}, {name: totals[name] + gradients[name].square() for name in totals}

    shapes = recipe.encoding.shapes | {"signs": (recipe.encoding.outputs,)}
    return Rule(step, update, recipe.training.window, shapes)
