"""How a cascade is trained. These join the model's own settings in `[model]`."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

Positive = Annotated[float, Field(gt=0, le=1e30)]  # which float32 can hold
NonNegative = Annotated[float, Field(ge=0, le=1e30)]


class Phases(BaseModel, frozen=True):
    pool: int = Field(8, ge=1, le=128, description="candidates that compete for each place")
    score: Literal["covariance", "error"] = Field(
        "covariance", description="covariance, or error as in Cascade2"
    )
    siblings: bool = Field(False, description="half the pool may join the deepest layer")
    descendant_factor: float = Field(
        0.8, gt=0, le=1, description="with siblings, scales the score of a deeper candidate"
    )
    output_rate: Positive = Field(0.35, description="ε of the outputs, over the cases")
    candidate_rate: Positive = Field(1.0, description="ε of a candidate, over cases × fan-in")
    output_patience: int = Field(8, ge=1, description="epochs without a change that end a phase")
    candidate_patience: int = Field(8, ge=1, description="that for the candidates' phase")
    output_change: NonNegative = Field(0.01, description="relative change in error that counts")
    candidate_change: NonNegative = Field(0.03, description="that in the best candidate's score")
    output_decay: NonNegative = Field(1e-4, description="weight decay of the outputs")
    candidate_decay: NonNegative = Field(0.0, description="weight decay of the candidates")
    phase_epochs: int = Field(100, ge=1, le=100_000, description="most epochs in a phase")
    mu: float = Field(2.0, gt=0, le=100, description="quickprop's largest growth of a step")
    tolerance: float = Field(0.4, gt=0, le=0.5, description="how near a class's outputs must be")
    validation: float = Field(0.0, ge=0, le=0.5, description="share of cases that decide the size")
    validation_patience: int = Field(3, ge=1, description="units without a better validation error")
