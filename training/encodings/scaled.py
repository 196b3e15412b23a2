"""A net that learnt rows, with the scaling that its training rows gave it."""

import numpy as np
import torch
from torch import Tensor, nn

from slotlab.engine.rule import Population
from slotlab.models.types import State
from slotlab.tasks.data.dataset import Dataset
from slotlab.training.model.learner import scaled


class Scaled(nn.Module):
    """Takes a row's raw `[input]` values, and gives logits or numeric targets in raw units.

    Its outputs are float32, unless a target lies too far from 0 for that, or is too large or small.
    """

    shift: Tensor
    scale: Tensor
    target_shift: Tensor
    target_scale: Tensor

    def __init__(self, model: nn.Module, scaling: Population, data: Dataset, sets: int) -> None:
        """`sets` is the number of copies of the dataset's heads that the model has."""
        super().__init__()
        self.model = model
        widths = [head.outputs for head in data.heads]
        heads = np.tile(np.repeat(np.arange(len(widths)), widths), sets)
        for name, array in scaling.items():
            values = array[heads] if name.startswith("target") else array
            self.register_buffer(name, torch.tensor(values))
        # These are not buffers, which `.float()` would round.
        self.input_units, self.output_units = data.x_units, data.y_units.of(heads)

    def initial_state(self) -> State:
        return ()

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        if not self.input_units.are_plain:
            offset, unit = (torch.tensor(part, device=x.device) for part in self.input_units)
            x = (x - offset) / unit
        scaling = {"scaling/shift": self.shift, "scaling/scale": self.scale}
        _, outputs = self.model((), scaled(scaling, x.to(self.shift.dtype)))
        outputs = outputs / self.target_scale + self.target_shift
        if not self.output_units.are_plain:
            offset, unit = (torch.tensor(part, device=x.device) for part in self.output_units)
            outputs = outputs * unit + offset
        return (), outputs
