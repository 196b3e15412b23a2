"""The simple recurrent network. With no hysteresis it is `torch.nn.RNNCell`."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from slotlab.models.types import Hidden, State


class SRN(nn.Module):
    """A simple recurrent net, whose context is a running mean of its hidden layer (Elman 1990).

    Maps `[inputs]` to `[outputs]` logits. The state is the context, `[hidden]`.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: Hidden = 16,
        hysteresis: Annotated[
            float, Field(ge=0, lt=1, description="share of the context kept at each step")
        ] = 0.5,
        activation: Annotated[
            Literal["tanh", "sigmoid"], Field(description="activation of the hidden units")
        ] = "tanh",
    ) -> None:
        super().__init__()
        self.units, self.hysteresis = hidden, hysteresis
        self.nonlinearity = torch.tanh if activation == "tanh" else torch.sigmoid
        self.recurrent = nn.Linear(inputs + hidden, hidden)
        self.readout = nn.Linear(hidden, outputs)
        for weight in self.parameters():
            nn.init.uniform_(weight, -(hidden**-0.5), hidden**-0.5)

    def initial_state(self) -> State:
        return (torch.zeros(self.units),)

    def activations(self, state: State, x: Tensor) -> dict[str, Tensor]:
        (context,) = state
        hidden = self.nonlinearity(self.recurrent(torch.cat([x, context])))
        context = self.hysteresis * context + (1 - self.hysteresis) * hidden
        return {"hidden": hidden, "context": context}

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        now = self.activations(state, x)
        return (now["context"],), self.readout(now["hidden"])
