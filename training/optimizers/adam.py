"""Adam (Kingma & Ba 2015), as in `torch.optim.Adam`."""

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from slotlab.engine.rule import Tensors


class Settings(BaseModel):
    beta1: float = Field(0.9, ge=0, le=0.999999, description="decay of the mean gradient")
    beta2: float = Field(0.999, ge=0, le=0.999999, description="decay of the mean squared gradient")
    epsilon: float = Field(1e-8, ge=1e-30, description="added to the root mean square")


def initial(weight: Tensor) -> Tensors:
    zeros = torch.zeros_like(weight)
    return {"mean": zeros, "square": zeros, "mean_mass": zeros.sum(), "square_mass": zeros.sum()}


def step(gradient: Tensor, state: Tensors, settings: Tensors) -> tuple[Tensor, Tensors]:
    def average(name: str, decay: str, value: Tensor | float) -> Tensor:
        return settings[decay] * state[name] + (1 - settings[decay]) * value

    new = {
        "mean": average("mean", "beta1", gradient),
        "square": average("square", "beta2", gradient * gradient),
        # A running average of ones is the bias correction, 1 - beta^t.
        "mean_mass": average("mean_mass", "beta1", 1.0),
        "square_mass": average("square_mass", "beta2", 1.0),
    }
    spread = (new["square"] * new["square_mass"].reciprocal()).sqrt() + settings["epsilon"]
    return new["mean"] * new["mean_mass"].reciprocal() / spread, new
