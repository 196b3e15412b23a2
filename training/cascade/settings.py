"""How a cascade is trained. These join the model's own settings in `[model]`."""

from typing import Literal

from pydantic import BaseModel, Field


class Phases(BaseModel, frozen=True):
    pool: int = Field(8, ge=1, le=128, description="candidates that compete for each place")
    score: Literal["covariance", "error"] = Field(
        "covariance", description="covariance, or error as in Cascade2"
    )
    siblings: bool = Field(False, description="half the pool may join the deepest layer")
    descendant_factor: float = Field(
        0.8, gt=0, le=1, description="with siblings, scales the score of a deeper candidate"
    )
    output_rate: float = Field(0.35, gt=0, le=1e30, description="ε of the outputs, over the cases")
    candidate_rate: float = Field(
        1.0, gt=0, le=1e30, description="ε of a candidate, over cases × fan-in"
    )
    output_patience: int = Field(8, ge=1, description="epochs without a change that end a phase")
    candidate_patience: int = Field(8, ge=1, description="the same, for the candidates")
    output_change: float = Field(
        0.01, ge=0, le=1e30, description="relative change in error that counts"
    )
    candidate_change: float = Field(0.03, ge=0, le=1e30, description="the same, in the best score")
    output_decay: float = Field(
        1e-4, ge=0, le=1e30, description="this times a weight joins its slope"
    )
    candidate_decay: float = Field(0.0, ge=0, le=1e30, description="the same, for the candidates")
    phase_epochs: int = Field(100, ge=1, le=100_000, description="most epochs in a phase")
    mu: float = Field(2.0, gt=0, le=100, description="quickprop's largest growth of a step")
    tolerance: float = Field(0.4, gt=0, le=0.5, description="how near a class's outputs must be")
    validation: float = Field(0.0, ge=0, le=0.5, description="share of cases that decide the size")
    validation_patience: int = Field(3, ge=1, description="units without a better validation error")
