"""Gaussian noise on the inputs and on the state. Only training has it."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from slotlab.engine.rule import Population, Steps, Tensors, group, named
from slotlab.tasks.sampler import Purpose, hashed, normals
from slotlab.training.setup import Setup
from slotlab.training.trainers.gradient import wiping
from slotlab.training.types import Shapes


def shapes(setup: Setup) -> Shapes:
    """The shapes of the normal draws that come with each case."""
    inputs = {"input": (len(setup.task.inputs),)} if setup.training.input_noise else {}
    states = setup.learner.state_shapes if setup.training.state_noise else {}
    return named("noise", inputs | named("state", states))


def begin(setup: Setup, seeds: NDArray[np.int64]) -> Population:
    if not (shapes(setup) or wiping.shapes(setup)):
        return {}
    return named("noise", {"counter": hashed(seeds, Purpose.NOISE, 0), "since_wiped": 0 * seeds})


def cases(setup: Setup, arrays: Population, steps: int) -> Steps:
    return {
        k: normals(arrays["noise/counter"], steps, *shape) for k, shape in shapes(setup).items()
    }


def added(setup: Setup, fixed: Tensors, state: Tensors, case: Tensors) -> tuple[Tensors, Tensors]:
    """The state and the case as the learner gets them."""
    if "noise/input" in case:
        noise = fixed["training/input_noise"] * case["noise/input"]
        case = case | {"x": _with_noise(fixed, setup.encoding.inputs(case), noise)}
    draws = group(case, "noise/state")
    return state | {k: state[k] + fixed["training/state_noise"] * z for k, z in draws.items()}, case


def _with_noise(fixed: Tensors, x: Tensor, noise: Tensor) -> Tensor:
    """A row has yet to be standardised, so its noise is first put into each column's units."""
    if "scaling/scale" not in fixed:
        return x + noise
    scale = fixed["scaling/scale"]
    return x.where(x == x, fixed["scaling/shift"]) + (noise / scale).where(scale > 0, 0)
