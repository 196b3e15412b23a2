"""Stochastic gradient descent with momentum, as in `torch.optim.SGD`."""

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from slotlab.engine.rule import Tensors

STEP_COUNTS = ()


class Settings(BaseModel):
    momentum: float = Field(0.0, ge=0, lt=1, description="share of the last step that is kept")


def initial(weight: Tensor) -> Tensors:
    return {"velocity": torch.zeros_like(weight)}


def bias_correction(counts: Tensors, settings: Tensors) -> tuple[Tensors, Tensors]:
    return {}, {}


def step(gradient: Tensor, state: Tensors, settings: Tensors) -> tuple[Tensor, Tensors]:
    velocity = settings["momentum"] * state["velocity"] + gradient
    return velocity, {"velocity": velocity}
