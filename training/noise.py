"""Gaussian noise on the inputs and on the state. Only training has it."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from slotlab.engine.rule import Population, Steps, Tensors, group, named
from slotlab.tasks.sampler import Purpose, hashed, normals
from slotlab.training import wiping

if TYPE_CHECKING:
    from slotlab.training.recipe import Recipe


def shapes(recipe: "Recipe") -> dict[str, tuple[int, ...]]:
    """Of the draws that come with each case."""
    inputs = {"input": (len(recipe.machine.inputs),)} if recipe.training.input_noise else {}
    states = recipe.learner.state_shapes if recipe.training.state_noise else {}
    return named("noise", inputs | named("state", states))


def begin(recipe: "Recipe", seeds: NDArray[np.int64]) -> Population:
    if not (shapes(recipe) or wiping.shapes(recipe)):
        return {}
    return named("noise", {"counter": hashed(seeds, Purpose.NOISE, 0), "since_wiped": 0 * seeds})


def cases(recipe: "Recipe", arrays: Population, steps: int) -> Steps:
    return {k: normals(arrays["noise/counter"], steps, *own) for k, own in shapes(recipe).items()}


def added(
    recipe: "Recipe", fixed: Tensors, state: Tensors, case: Tensors
) -> tuple[Tensors, Tensors]:
    """The state and the case as the learner gets them."""
    if "noise/input" in case:
        noise = fixed["training/input_noise"] * case["noise/input"]
        case = case | {"x": _with_noise(fixed, recipe.encoding.inputs(case), noise)}
    draws = group(case, "noise/state")
    return state | {k: state[k] + fixed["training/state_noise"] * z for k, z in draws.items()}, case


def _with_noise(fixed: Tensors, x: Tensor, noise: Tensor) -> Tensor:
    """A row has yet to be standardised, so its noise is first put into each column's units."""
    if "scaling/scale" not in fixed:
        return x + noise
    scale = fixed["scaling/scale"]
    return x.where(x == x, fixed["scaling/shift"]) + (noise / scale).where(scale > 0, 0)
