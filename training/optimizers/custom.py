"""Adapts a user's optimiser class, which has two methods, to the interface of this package.

    initial(weight)                        its state, as named tensors of the weight's shape
    step(gradient, state, **settings)      the step to take at a rate of 1, and the new state

The further arguments of `step` are its settings, and arrive as tensors. One called `updates` is
instead the number of this update, from 1.
"""

import inspect
import numbers
from typing import Any

import pydantic
import torch
from torch import Tensor

from slotlab.engine.rule import Tensors

COUNT = "updates"


class Custom:
    STEP_COUNTS = (COUNT,)

    def __init__(self, kind: Any) -> None:
        if not (isinstance(kind, type) and hasattr(kind, "initial") and hasattr(kind, "step")):
            raise ValueError("an optimiser is a class with the methods initial and step")
        self.user = kind()
        self.arguments = dict(list(inspect.signature(self.user.step).parameters.items())[2:])
        fields: dict[str, Any] = {}
        for name, argument in self.arguments.items():
            if name != COUNT:
                if not isinstance(argument.default, numbers.Real):
                    raise ValueError(f"the setting {name} of step() needs a number as its default")
                fields[name] = float, float(argument.default)
        self.Settings = pydantic.create_model("Settings", **fields)

    def initial(self, weight: Tensor) -> Tensors:
        state = self.user.initial(weight)
        if not isinstance(state, dict) or not all(_like(weight, kept) for kept in state.values()):
            raise ValueError(
                "the optimiser's initial() must return a dict of tensors like the weight"
            )
        return state

    def bias_correction(self, counts: Tensors, settings: Tensors) -> tuple[Tensors, Tensors]:
        updates = counts[COUNT] + 1
        return {COUNT: updates}, {COUNT: updates}

    def step(self, gradient: Tensor, state: Tensors, settings: Tensors) -> tuple[Tensor, Tensors]:
        """The state that is given also holds a remedy's, which is not the user's to see."""
        kept = {key: state[key].clone() for key in self.initial(torch.zeros(gradient.shape))}
        given = {name: settings[name] for name in self.arguments}
        match self.user.step(gradient.clone(), dict(kept), **given):
            case (step, dict(after)) if after.keys() == kept.keys() and all(
                _like(gradient, tensor) for tensor in (step, *after.values())
            ):
                return step, after
        raise ValueError(
            "the optimiser's step() must return a step like the gradient, "
            "and a state like initial's"
        )


def _like(weight: Tensor, value: object) -> bool:
    return isinstance(value, Tensor) and (value.shape, value.dtype) == (weight.shape, weight.dtype)
