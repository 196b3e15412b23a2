"""Gaussian noise on the inputs and on the state. Only training has it."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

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
        spread = fixed["training/input_noise"]
        case = case | {"x": recipe.encoding.inputs(case) + spread * case["noise/input"]}
    draws = group(case, "noise/state")
    return state | {k: state[k] + fixed["training/state_noise"] * z for k, z in draws.items()}, case
