"""Calls a module's methods with another learner's tensors, like `torch.func.functional_call`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from slotlab.engine.rule import Tensors
from slotlab.training.model.attributes import all_tensors, derived_tensors

FACTORIES = {torch.zeros: Tensor.new_zeros, torch.ones: Tensor.new_ones}


class FunctionalModule(nn.Module):
    """Wraps a module, so that any of its methods can run with its tensors replaced by name."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.held = all_tensors(model), derived_tensors(model)

    def call(self, tensors: Tensors, like: Tensor, function: Callable[..., Any], *args: Any) -> Any:
        """`function(*args)` while the model has `tensors`. `like` is any tensor of the learner."""
        by_path = {f"model.{name}": tensor for name, tensor in tensors.items()}
        aliases = _Aliases(*self.held, tensors, like)
        given = aliases, function, args
        return torch.func.functional_call(self, by_path, given, tie_weights=False)

    def forward(self, aliases: "_Aliases", function: Callable[..., Any], args: Any) -> Any:
        with aliases:
            return function(*args)


class _Aliases(TorchFunctionMode):
    """Replaces tied tensors and those in lists or closures, which `functional_call` misses."""

    def __init__(self, held: Tensors, derived: Tensors, swapped: Tensors, like: Tensor) -> None:
        super().__init__()
        self.swapped = {id(held[name]): tensor for name, tensor in swapped.items()}
        self.derived = {id(tensor): name for name, tensor in derived.items()}
        self.like = like

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in FACTORIES and not kwargs:
            # Under vmap, only a tensor made from a learner's own can take that learner's numbers.
            return FACTORIES[function](self.like, args[0] if len(args) == 1 else args)
        named = {key: self._replaced(value) for key, value in (kwargs or {}).items()}
        return function(*self._replaced(args), **named)

    def _replaced(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._replaced, value))
        if name := self.derived.get(id(value)):
            raise ValueError(f"self.{name} is computed from a parameter; compute it in forward")
        return self.swapped.get(id(value), value)
