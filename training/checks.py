"""Tries a model before any training, so that a fault in it is named at once."""

import pickle
import random
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from slotlab.training.learner import (
    Learner,
    all_tensors,
    differences,
    initial_state,
    plain_attributes,
)

PEEKS = ("__bool__", "__float__", "__int__", "__array__", "item", "tolist", "numpy")


def check_model(learner: Learner, inputs: int, outputs: int) -> None:
    """Raises ValueError, or whatever the model's own code raises."""
    module = learner.template
    if not learner.weights:
        raise ValueError("it has no parameters to learn")
    tensors = all_tensors(module)
    if wide := [name for name, t in tensors.items() if t.is_floating_point() and not _float32(t)]:
        raise ValueError(f"{wide[0]} is {tensors[wide[0]].dtype}, and must be torch.float32")
    if not hasattr(module, "initial_state"):
        raise ValueError("it has no initial_state() method")
    state = module.initial_state()  # type: ignore[operator]
    if not isinstance(state, tuple | list) or not all(map(_float32, state)):
        raise ValueError("initial_state() must return a tuple of float32 tensors")
    learner.population([0, 1])

    def snapshot() -> dict[str, object]:
        copies = {name: tensor.detach().clone() for name, tensor in all_tensors(module).items()}
        plain = plain_attributes(module)
        return copies | {k: v.copy() if hasattr(v, "copy") else v for k, v in plain.items()}

    def generators() -> bytes:
        return pickle.dumps(
            (torch.get_rng_state().numpy(), np.random.get_state(), random.getstate())
        )

    before, generator = snapshot(), generators()
    with _NoPeeking():
        result = module(tuple(s.detach().clone() for s in state), torch.eye(inputs)[0])
    if generator != generators():
        raise ValueError("forward draws random numbers (dropout, say), which no seed would govern")
    if changed := differences(before, snapshot()):
        raise ValueError(f"forward changes self.{changed[0]}; what changes belongs in the state")
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], tuple | list)):
        raise ValueError("forward must return (state, logits), where state is a tuple of tensors")
    expected = [_describe(tensor) for tensor in initial_state(module)]
    if (got := [_describe(tensor) for tensor in result[0]]) != expected:
        raise ValueError(f"forward returned the state {got}, but initial_state() gives {expected}")
    if (logits := _describe(result[1])) != _describe(torch.zeros(outputs)):
        raise ValueError(
            f"forward returned {logits} as logits, but the task has {outputs} responses"
        )
    if not result[1].requires_grad:
        raise ValueError("its logits do not depend on any parameter")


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


def _float32(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype == torch.float32


def _describe(value: object) -> str:
    if not isinstance(value, Tensor):
        return type(value).__name__
    return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
