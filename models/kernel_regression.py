"""Kernel regression with a learnt metric (Caruana 1997). It stores its training rows."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from slotlab.models.types import Layout, State


class KernelRegression(nn.Module):
    """Kernel regression: a distance-weighted mean of stored targets, with a learnt input metric.

    Maps `[inputs]` to `[outputs]`, with no state. A class gets a logit, and a number its value.
    """

    stored_inputs: Tensor
    stored_targets: Tensor  # a class is one-hot
    stored_known: Tensor  # 0 for a missing target, and for an unused row

    def __init__(
        self,
        inputs: int,
        outputs: int,
        rows: Annotated[int, Field(ge=2, le=4096, description="most training rows to store")] = 64,
        layout: Layout | None = None,
    ) -> None:
        super().__init__()
        if not layout:
            raise ValueError("it needs a task of rows")
        self.units, self.kinds = rows, layout.kinds
        self.log_metric = nn.Parameter(torch.full([inputs], float(inputs)).log().neg())
        self.register_buffer("stored_inputs", torch.zeros(rows, inputs))
        self.register_buffer("stored_targets", torch.zeros(rows, outputs))
        self.register_buffer("stored_known", torch.zeros(rows, outputs))

    def initial_state(self) -> State:
        return ()

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        """Training is leave-one-out, or the metric would only grow sharper."""
        squares = (self.stored_inputs - x).square()
        usable = self.stored_known.sum(1) > 0
        if self.training:
            usable = usable & (squares.sum(1) > 1e-9)
        kernel = (-(squares @ self.log_metric.exp())).where(usable, -1e30).softmax(0)
        mean = kernel @ self.stored_targets / (kernel @ self.stored_known + 1e-12)
        kinds, chance = torch.tensor(self.kinds), mean.clamp(1e-4, 1 - 1e-4)
        logits = chance.log() - (1 - chance).log() * (kinds == 2)
        return (), logits.where(kinds > 0, mean)
