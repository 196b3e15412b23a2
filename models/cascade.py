"""Cascade-correlation nets (Fahlman & Lebiere 1990; Fahlman 1991).

Each hidden unit sees a bias, the inputs and every earlier unit, and the outputs see them all. The
module has room for `max_units` from birth, and `training/cascade/` installs them one by one.
"""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from slotlab.models.types import State


def unit(net: Tensor, gaussian: Tensor | bool) -> Tensor:
    """The sigmoid spans ±0.5. In a mixed pool, `gaussian` is 0 or 1 for each unit."""
    if isinstance(gaussian, Tensor):
        return unit(net, True).where(gaussian > 0, unit(net, False))
    return (-0.5 * net * net).exp() if gaussian else net.sigmoid() - 0.5


class Cascade(nn.Module):
    """Cascade-correlation: hidden units are trained one at a time, and then frozen."""

    recurrent = False
    installed: Tensor
    gaussian: Tensor

    def activations(self, state: State, x: Tensor) -> dict[str, Tensor]:
        seen = torch.cat([torch.ones(1), x])
        for k in range(len(self.hidden)):
            net = self.hidden[k, : len(seen)] @ seen
            if self.recurrent:
                net = net + self.loops[k] * state[0][k]
            kind = self.gaussian[k] if self.activation == "mixed" else self.activation == "gaussian"
            seen = torch.cat([seen, (self.installed[k] * unit(net, kind))[None]])
        return {"hidden": seen[1 + len(x) :], "output": self.readout @ seen}

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        """The outputs are given before their sigmoid, and so are logits."""
        now = self.activations(state, x)
        return (now["hidden"],) if self.recurrent else (), now["output"]

    def initial_state(self) -> State:
        return (torch.zeros(len(self.hidden)),) if self.recurrent else ()

    def __init__(
        self,
        inputs: int,
        outputs: int,
        max_units: Annotated[int, Field(ge=1, le=128, description="the cap on hidden units")] = 25,
        activation: Annotated[
            Literal["sigmoid", "gaussian", "mixed"], Field(description="sigmoid, gaussian or mixed")
        ] = "sigmoid",
        init_range: Annotated[
            float, Field(gt=0, le=1000, description="weights start uniform within ± this")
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
    """Recurrent cascade-correlation: each unit also sees its own last value."""

    recurrent = True
