"""The gated recurrent unit, with the equations of `torch.nn.GRUCell`."""

import torch
from torch import Tensor, nn

from slotlab.models.types import Hidden, State


class GRU(nn.Module):
    """Gated recurrent units, with a reset and a keep gate (Cho et al. 2014).

    Maps `[inputs]` to `[outputs]` logits. The state is the hidden units, `[hidden]`.
    """

    def __init__(self, inputs: int, outputs: int, hidden: Hidden = 8) -> None:
        super().__init__()
        self.units = hidden
        self.from_input = nn.Linear(inputs, 3 * hidden)
        self.from_hidden = nn.Linear(hidden, 3 * hidden)
        self.readout = nn.Linear(hidden, outputs)
        for weight in self.parameters():
            nn.init.uniform_(weight, -(hidden**-0.5), hidden**-0.5)

    def initial_state(self) -> State:
        return (torch.zeros(self.units),)

    def activations(self, state: State, x: Tensor) -> dict[str, Tensor]:
        (hidden,) = state
        seen, recalled = self.from_input(x).view(3, -1), self.from_hidden(hidden).view(3, -1)
        reset, keep = (seen[:2] + recalled[:2]).sigmoid()
        content = (seen[2] + reset * recalled[2]).tanh()
        return {"reset": reset, "keep": keep, "hidden": content + keep * (hidden - content)}

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        hidden = self.activations(state, x)["hidden"]
        return (hidden,), self.readout(hidden)
