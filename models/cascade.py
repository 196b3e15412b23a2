"""Cascade-correlation nets (Fahlman & Lebiere 1990; Fahlman 1991).

Each hidden unit sees a bias, the inputs and every earlier unit, and the outputs see them all. The
module has room for `max_units` from the start, and the cascade trainer installs them one by one.
"""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from slotlab.models.types import State


def unit(net: Tensor, gaussian: Tensor | bool) -> Tensor:
    """A hidden unit's activation: a Gaussian, or a sigmoid that spans ±0.5.

    In a mixed pool of candidates, `gaussian` is 0 or 1 for each unit.
    """
    if isinstance(gaussian, Tensor):
        return unit(net, True).where(gaussian > 0, unit(net, False))
    return (-0.5 * net * net).exp() if gaussian else net.sigmoid() - 0.5


class Cascade(nn.Module):
    """Cascade-correlation: hidden units are trained one at a time, and then frozen.

    Maps `[inputs]` to `[outputs]` logits (the outputs before their sigmoid), with no state.
    """

    recurrent = False
    installed: Tensor
    gaussian: Tensor

    def activations(self, state: State, x: Tensor) -> dict[str, Tensor]:
        sources = torch.cat([torch.ones(1), x])
        for k in range(len(self.hidden)):
            net = self.hidden[k, : len(sources)] @ sources
            if self.recurrent:
                net = net + self.loops[k] * state[0][k]
            kind = self.gaussian[k] if self.activation == "mixed" else self.activation == "gaussian"
            sources = torch.cat([sources, (self.installed[k] * unit(net, kind))[None]])
        return {"hidden": sources[1 + len(x) :], "output": self.readout @ sources}

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        now = self.activations(state, x)
        return (now["hidden"],) if self.recurrent else (), now["output"]

    def initial_state(self) -> State:
        return (torch.zeros(len(self.hidden)),) if self.recurrent else ()

    def __init__(
        self,
        inputs: int,
        outputs: int,
        max_units: Annotated[int, Field(ge=1, le=128, description="most hidden units")] = 25,
        activation: Annotated[
            Literal["sigmoid", "gaussian", "mixed"],
            Field(description="hidden units: sigmoid, gaussian or mixed"),
        ] = "sigmoid",
        init_range: Annotated[
            float, Field(gt=0, le=1000, description="initial weights are uniform within ± this")
        ] = 1.0,
    ) -> None:
        super().__init__()
        self.units, self.activation, self.init_range = max_units, activation, init_range
        readout = torch.zeros(outputs, 1 + inputs + max_units)
        readout[:, : 1 + inputs].uniform_(-init_range, init_range)
        self.readout = nn.Parameter(readout)
        self.hidden = nn.Parameter(torch.zeros(max_units, 1 + inputs + max_units))
        if self.recurrent:
            self.loops = nn.Parameter(torch.zeros(max_units))
        self.register_buffer("installed", torch.zeros(max_units))
        self.register_buffer("gaussian", torch.zeros(max_units))


class RecurrentCascade(Cascade):
    """Recurrent cascade-correlation: each unit also sees its own last value.

    Maps `[inputs]` to `[outputs]` logits. The state is the hidden units, `[max_units]`.
    """

    recurrent = True
