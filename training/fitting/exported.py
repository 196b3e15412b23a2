"""A net that learnt rows, with the scaling that its training rows gave it."""

from typing import Any

import torch
from torch import Tensor, nn

from slotlab.engine.rule import Population, group, named
from slotlab.models.types import State
from slotlab.training.learner import scaled
from slotlab.training.recipe import Recipe


class Scaled(nn.Module):
    """It takes a row's own numbers, and gives logits, or numeric targets in their own units."""

    target_shift: Tensor
    target_scale: Tensor

    def __init__(self, model: nn.Module, learner: Population, recipe: Recipe) -> None:
        super().__init__()
        self.model = model
        lesson: Any = recipe.machine.lesson
        widths = torch.tensor([head.outputs for head in lesson.data.heads])
        for name, array in group(learner, "fixed/scaling").items():
            own = torch.tensor(array[0])
            if name.startswith("target"):
                own = own.repeat_interleave(widths).repeat(recipe.encoding.heads)
            self.register_buffer(name, own)

    def initial_state(self) -> State:
        return ()

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        _, outputs = self.model((), scaled(named("scaling", dict(self.named_buffers())), x))
        return (), outputs / self.target_scale + self.target_shift
