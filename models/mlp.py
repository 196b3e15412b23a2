"""The multilayer perceptron. It has no memory."""

import itertools
from collections.abc import Callable
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from slotlab.models.types import Layout, State

Activation = Literal["tanh", "sigmoid", "relu", "leaky-relu", "elu", "gelu", "linear"]
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "leaky-relu": nn.functional.leaky_relu,
    "elu": nn.functional.elu,
    "gelu": nn.functional.gelu,
    "linear": lambda x: x,
}
NEVER_NEGATIVE = ("sigmoid", "relu")
BOUNDED = (*NEVER_NEGATIVE, "tanh", "elu", "gelu")  # on one side, at least
Width = Annotated[int, Field(ge=1, le=1024)]
Layers = tuple[Width, ...] | Width


def default_width(inputs: int, outputs: int) -> int:
    """The units in the one hidden layer that a task of rows gets, unless `hidden` is set."""
    wanted = min(max(32, inputs // 2 + 2 * outputs), 128)
    affordable = max(4, 500_000 // (inputs + outputs))  # half the limit on weights
    return min(1 << (wanted - 1).bit_length(), affordable)


class MLP(nn.Module):
    """A feed-forward net, with any number of hidden layers.

    Maps `[inputs]` to `[outputs]`, with no state. The outputs are logits if `output` is linear.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: Annotated[
            Layers, Field(description="units per hidden layer; a dataset's size sets the default")
        ] = (4, 4),
        activation: Annotated[Activation, Field(description="hidden units' activation")] = "tanh",
        output: Annotated[Activation, Field(description="output units' activation")] = "linear",
        init_std: Annotated[
            float | None, Field(ge=0, description="SD of normal initial weights; else nn.Linear's")
        ] = None,
        private: Annotated[
            int, Field(ge=0, le=1024, description="extra hidden units, only for the main target")
        ] = 0,
        layout: Layout | None = None,
    ) -> None:
        super().__init__()
        # A net could copy an input to its output, so only the private units see one that is both.
        self.shared_inputs = inputs - (layout.extra_inputs if layout else 0)
        if self.shared_inputs < inputs and not private:
            raise ValueError('with task.extras = "both", it needs some private units')
        widths = [self.shared_inputs, *([hidden] if isinstance(hidden, int) else hidden)]
        if len(widths) > 33:
            raise ValueError(f"it has {len(widths) - 1} hidden layers, and the limit is 32")
        self.units = sum(widths[1:]) + private
        self.nonlinearity, self.output = ACTIVATIONS[activation], ACTIVATIONS[output]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths))
        self.readout = nn.Linear(widths[-1], outputs)
        self.private = nn.Linear(inputs, private) if private else None
        if private:
            main = layout.main if layout else outputs
            self.private_readout = nn.Linear(private, main, bias=False)
        if init_std is not None:
            for weight in self.parameters():
                nn.init.normal_(weight, std=init_std)

    def initial_state(self) -> State:
        return ()

    def activations(self, state: State, x: Tensor) -> dict[str, Tensor]:
        found, hidden = {}, x[..., : self.shared_inputs] if self.private else x
        for number, layer in enumerate(self.layers, 1):
            found[f"layer {number}"] = hidden = self.nonlinearity(layer(hidden))
        outputs = self.readout(hidden)
        if self.private:
            found["private"] = self.nonlinearity(self.private(x))
            main = self.private_readout(found["private"])
            width = main.shape[-1]
            outputs = torch.cat([outputs[..., :width] + main, outputs[..., width:]], -1)
        return found | {"output": self.output(outputs)}

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        return (), self.activations(state, x)["output"]
