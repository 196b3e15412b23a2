"""The multilayer perceptron. It has no memory."""

import itertools
from collections.abc import Callable
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from slotlab.models.types import Layout, State

Squash = Literal["tanh", "sigmoid", "relu", "leaky-relu", "elu", "gelu", "linear"]
SQUASHES: dict[str, Callable[[Tensor], Tensor]] = {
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
    """A feed-forward net, with any number of hidden layers."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: Annotated[
            Layers, Field(description="units in each hidden layer; on rows, it suits the data")
        ] = (4, 4),
        activation: Annotated[Squash, Field(description="of the hidden units")] = "tanh",
        output: Annotated[Squash, Field(description="the activation of the outputs")] = "linear",
        init_std: Annotated[
            float | None, Field(ge=0, description="spread of normal initial weights; else torch's")
        ] = None,
        private: Annotated[
            int, Field(ge=0, le=1024, description="further hidden units, for the main target alone")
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
        self.units, self.squash, self.output = (
            sum(widths[1:]) + private,
            SQUASHES[activation],
            SQUASHES[output],
        )
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths))
        self.readout = nn.Linear(widths[-1], outputs)
        self.private = nn.Linear(inputs, private) if private else None
        if private:
            self.private_readout = nn.Linear(
                private, layout.main if layout else outputs, bias=False
            )
        if init_std is not None:
            for weight in self.parameters():
                nn.init.normal_(weight, std=init_std)

    def initial_state(self) -> State:
        return ()

    def activations(self, state: State, x: Tensor) -> dict[str, Tensor]:
        shown, hidden = {}, x[..., : self.shared_inputs] if self.private else x
        for number, layer in enumerate(self.layers, 1):
            shown[f"layer {number}"] = hidden = self.squash(layer(hidden))
        outputs = self.readout(hidden)
        if self.private:
            shown["private"] = self.squash(self.private(x))
            main = self.private_readout(shown["private"])
            own = main.shape[-1]
            outputs = torch.cat([outputs[..., :own] + main, outputs[..., own:]], -1)
        return shown | {"output": self.output(outputs)}

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        return (), self.activations(state, x)["output"]
