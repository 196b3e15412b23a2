"""Adam (Kingma & Ba 2015), as in `torch.optim.Adam`."""

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from slotlab.engine.rule import Tensors

STEP_COUNTS = ("mean_mass", "square_mass")


class Settings(BaseModel):
    beta1: float = Field(0.9, ge=0, le=0.999999, description="decay of the mean gradient")
    beta2: float = Field(0.999, ge=0, le=0.999999, description="decay of the mean squared gradient")
    epsilon: float = Field(1e-8, ge=1e-30, description="added to the root mean square")


def initial(weight: Tensor) -> Tensors:
    return {"mean": torch.zeros_like(weight), "square": torch.zeros_like(weight)}


def bias_correction(counts: Tensors, settings: Tensors) -> tuple[Tensors, Tensors]:
    """A running average of ones is the bias correction, 1 - beta^t."""
    mean_mass = _average(settings["beta1"], counts["mean_mass"], 1.0)
    square_mass = _average(settings["beta2"], counts["square_mass"], 1.0)
    scales = {"mean_scale": mean_mass.reciprocal(), "square_scale": square_mass.reciprocal()}
    return scales, {"mean_mass": mean_mass, "square_mass": square_mass}


def step(gradient: Tensor, state: Tensors, settings: Tensors) -> tuple[Tensor, Tensors]:
    mean = _average(settings["beta1"], state["mean"], gradient)
    square = _average(settings["beta2"], state["square"], gradient * gradient)
    spread = (square * settings["square_scale"]).sqrt() + settings["epsilon"]
    return mean * settings["mean_scale"] / spread, {"mean": mean, "square": square}


def _average(decay: Tensor, old: Tensor, new: Tensor | float) -> Tensor:
    return decay * old + (1 - decay) * new
