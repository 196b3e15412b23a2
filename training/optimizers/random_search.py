"""Random weight search, which takes no step. `RandomSearchLoop` draws its guesses."""

import torch
from pydantic import BaseModel, Field
from torch import Tensor

from slotlab.engine.rule import Tensors

STEP_COUNTS = ("least_loss", "its_errors")  # of the best guess so far


class Settings(BaseModel):
    spread: float = Field(1.0, gt=0, le=1000, description="of the normal weights that it guesses")


def initial(weight: Tensor) -> Tensors:
    return {}


def bias_correction(counts: Tensors, settings: Tensors) -> tuple[Tensors, Tensors]:
    return {}, counts


def step(gradient: Tensor, state: Tensors, settings: Tensors) -> tuple[Tensor, Tensors]:
    return torch.zeros_like(gradient), {}
