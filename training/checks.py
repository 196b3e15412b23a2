"""Tries a model before any training, so that a fault in it is named at once.

Most of these faults would not crash: they would quietly train something other than the model.
"""

import pickle
import random
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from slotlab.engine.rule import group
from slotlab.training.encoding import FEW_SYMBOLS
from slotlab.training.learner import (
    Learner,
    all_tensors,
    differences,
    initial_state,
    plain_attributes,
)
from slotlab.training.recipe import Recipe
from slotlab.training.traces import trace

PEEKS = ("__bool__", "__float__", "__int__", "__array__", "item", "tolist", "numpy")


def check_model(recipe: Recipe) -> None:
    """Raises ValueError, or whatever the model's own code raises."""
    learner, encoding = recipe.learner, recipe.encoding
    inputs = torch.tensor(encoding.features[:FEW_SYMBOLS]).nan_to_num()
    if not learner.weights:
        raise ValueError("it has no parameters to learn")
    _check_tensors(learner.template)
    _check_result(
        learner.template, _pure_step(learner.template, inputs[0]), encoding.heads * encoding.outputs
    )
    _check_second_seed(learner, inputs)
    if not recipe.fit:
        trace(learner.template, recipe)
    elif learner.state_size:
        raise ValueError(
            "it has a memory, but the rows of this task are independent. Use mlp or cascade"
        )


def _check_tensors(module: nn.Module) -> None:
    for name, tensor in all_tensors(module).items():
        if tensor.is_floating_point() and tensor.dtype != torch.float32:
            raise ValueError(f"{name} is {tensor.dtype}, and must be torch.float32")
        if tensor.grad_fn is not None:
            raise ValueError(f"self.{name} is computed from a parameter; compute it in forward")


def _pure_step(module: nn.Module, x: Tensor) -> Any:
    """The result of one step, which must have no other effect."""

    def attributes() -> dict[str, object]:
        copies = {name: tensor.detach().clone() for name, tensor in all_tensors(module).items()}
        plain = plain_attributes(module)
        return copies | {k: v.copy() if hasattr(v, "copy") else v for k, v in plain.items()}

    def generators() -> bytes:
        return pickle.dumps(
            (torch.get_rng_state().numpy(), np.random.get_state(), random.getstate())
        )

    state = tuple(tensor.detach().clone() for tensor in initial_state(module))
    attributes_before, generators_before = attributes(), generators()
    with _NoPeeking():
        result = module(state, x.clone())
    if generators_before != generators():
        raise ValueError("forward draws random numbers (dropout, say), which no seed would govern")
    if changed := differences(attributes_before, attributes()):
        raise ValueError(f"forward changes self.{changed[0]}; what changes belongs in the state")
    return result


def _check_result(module: nn.Module, result: Any, outputs: int) -> None:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], tuple | list)):
        raise ValueError("forward must return (state, logits), where state is a tuple of tensors")
    state, logits = result
    expected = [_describe(tensor) for tensor in initial_state(module)]
    if (got := [_describe(tensor) for tensor in state]) != expected:
        raise ValueError(f"forward returned the state {got}, but initial_state() gives {expected}")
    if (shown := _describe(logits)) != _describe(torch.zeros(outputs)):
        raise ValueError(f"forward returned {shown} as logits, but `outputs` is {outputs}")
    if not logits.requires_grad:
        raise ValueError("its logits do not depend on any parameter")


def _check_second_seed(learner: Learner, inputs: Tensor) -> None:
    """Seed 0's module, lent seed 1's tensors, must behave as seed 1's own module does."""
    population = learner.population([1])
    module = learner.module(population, 0)
    row = {key: torch.tensor(array[0]) for key, array in population.items()}
    lent_state = group(row, "state")
    own_state = tuple(tensor.clone() for tensor in lent_state.values())
    with torch.no_grad():
        for x in inputs:
            own_state, own = module(own_state, x.clone())
            lent_state, lent = learner.step(
                group(row, "weights"), group(row, "fixed"), lent_state, x.clone()
            )
            if not torch.allclose(own, lent, atol=1e-5, equal_nan=True):
                raise ValueError(
                    "something in it differs from seed to seed, but is not a parameter or a "
                    "buffer. Layers in a plain list, for example, belong in nn.ModuleList"
                )


class _NoPeeking(TorchFunctionMode):
    """Many learners share one pass through `forward`, so Python cannot see any one's numbers."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        listed = name in ("tensor", "as_tensor", "new_tensor") and any(
            isinstance(arg, list | tuple) and any(map(torch.is_tensor, arg)) for arg in args
        )
        if name in PEEKS or listed:
            raise ValueError(
                "forward turns a tensor into a Python value, as `if` and .item() do. "
                "Keep it a tensor: choose with torch.where, and join with torch.stack"
            )
        return function(*args, **(kwargs or {}))


def _describe(value: object) -> str:
    if not isinstance(value, Tensor):
        return type(value).__name__
    return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
