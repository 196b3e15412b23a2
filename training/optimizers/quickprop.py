"""Quickprop (Fahlman 1988), as in its author's code. It is meant for full batches.

It fits a parabola through a weight's last two gradients, and jumps to its lowest point.
"""

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from slotlab.engine.rule import Tensors

STEP_COUNTS = ()


class Settings(BaseModel):
    mu: float = Field(2.0, gt=0, le=100, description="most that a step may be, over the last one")


def initial(weight: Tensor) -> Tensors:
    return {"move": torch.zeros_like(weight), "slope": torch.zeros_like(weight)}


def bias_correction(counts: Tensors, settings: Tensors) -> tuple[Tensors, Tensors]:
    return {}, {}


def step(gradient: Tensor, state: Tensors, settings: Tensors) -> tuple[Tensor, Tensors]:
    last, before, mu = state["move"], state["slope"], settings["mu"]
    falling, rising, shrunk = last < 0, last > 0, mu / (1 + mu) * before
    overshot = (falling & (gradient <= 0)) | (rising & (gradient >= 0))
    too_far = (falling & (gradient >= shrunk)) | (rising & (gradient <= shrunk))
    change = before - gradient  # it can be flushed to 0 even where the two gradients differ
    jump = (last * gradient / change).where(change != 0, 0)
    move = (mu * last).where(too_far, jump) - gradient.where(~overshot, 0)
    return -move, {"move": move, "slope": gradient}
