"""What a module holds: its tensors, and the plain values that the engine takes to be constants."""

import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from slotlab.engine.rule import Tensors

PLAIN = int, float, str, np.number, np.ndarray, list, tuple, dict
FUNCTIONS = types.FunctionType, types.BuiltinFunctionType
TORCH_ATTRIBUTES = frozenset(vars(nn.Module()))  # hooks and the like


def all_tensors(module: nn.Module) -> Tensors:
    """Parameters, buffers and tensor attributes, but not those computed from a parameter."""
    loose = {k: v for k, v in _attributes(module) if isinstance(v, Tensor) and v.grad_fn is None}
    return dict(module.named_parameters()) | dict(module.named_buffers()) | loose


def derived_tensors(module: nn.Module) -> Tensors:
    """Attributes computed from a parameter, such as the weight of a pruned layer."""
    return {k: v for k, v in _attributes(module) if isinstance(v, Tensor) and v.grad_fn is not None}


def trained_weights(module: nn.Module) -> Tensors:
    return {name: weight for name, weight in module.named_parameters() if weight.requires_grad}


def plain_attributes(module: nn.Module) -> dict[str, Any]:
    """A module's numbers, strings and functions outside tensors, and the class of each layer."""
    found: dict[str, Any] = {}
    for path, layer in module.named_modules():
        found[path] = type(layer).__name__
        for name, value in vars(layer).items():
            if name not in TORCH_ATTRIBUTES and isinstance(value, PLAIN + FUNCTIONS):
                found[f"{path}.{name}" if path else name] = value
    return found


def differing_attribute(first: dict[str, Any], module: nn.Module) -> str | None:
    """The name of an attribute that differs from `first`, another seed's `plain_attributes`."""

    def same(x: Any, y: Any) -> bool:
        if x is y:
            return True
        if isinstance(x, dict) and isinstance(y, dict):
            return same(list(x.items()), list(y.items()))
        if isinstance(x, list | tuple) and isinstance(y, list | tuple):
            return len(x) == len(y) and all(map(same, x, y))
        if isinstance(x, Tensor) and isinstance(y, Tensor):
            # A list may hold the module's own tensors, which each learner replaces with its own.
            return any(y is held for held in all_tensors(module).values()) or torch.equal(x, y)
        if isinstance(x, np.ndarray | np.number):
            return np.array_equal(x, y)
        if isinstance(x, FUNCTIONS) and isinstance(y, FUNCTIONS):
            return getattr(x, "__code__", x) == getattr(y, "__code__", y)
        return bool(x == y) if isinstance(x, int | float | str) else type(x) is type(y)

    other = plain_attributes(module)
    return next((k for k in first | other if not same(first.get(k), other.get(k))), None)


def _attributes(module: nn.Module) -> Iterator[tuple[str, Any]]:
    for path, part in module.named_modules():
        for name, value in vars(part).items():
            if name not in TORCH_ATTRIBUTES:
                yield f"{path}.{name}" if path else name, value
