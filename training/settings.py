"""The tables `[training]`, to which an optimiser adds settings of its own, and `[analysis]`."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from slotlab.tasks.data.dataset import Dataset


class Training(BaseModel, frozen=True):
    optimizer: str = Field(
        "adam", description="adam, sgd, quickprop, random-search, or file.py:Class"
    )
    learning_rate: float = Field(0.01, ge=0, description="size of a step")
    weight_decay: float = Field(
        0.0, ge=0, description="L2 penalty: this times a weight is added to its gradient"
    )
    clip: float = Field(
        0.0, ge=0, description="largest norm of a learner's gradient; 0 is no limit"
    )
    input_noise: float = Field(
        0.0, ge=0, le=100, description="standard deviation of the noise on each input"
    )
    state_noise: float = Field(
        0.0, ge=0, le=100, description="that of the noise on the state, at each step"
    )
    schedule: list[dict[str, float]] = Field(
        [],
        max_length=1000,
        description="changes: each has an epoch, and the numbers to set after it",
    )
    loss: str = Field("cross-entropy", description="cross-entropy or squared-error")
    window: int = Field(30, ge=1, le=10_000, description="steps between updates")
    epoch_steps: int | None = Field(
        None, ge=1, le=10_000_000, description="steps in an epoch; each task has its default"
    )
    max_epochs: int = Field(2000, ge=1, le=100_000_000, description="epochs before giving up")
    criterion_epochs: int = Field(
        2, ge=1, description="clean epochs in a row that meet the criterion"
    )
    criterion_streak: int = Field(
        0, ge=0, description="right answers in a row that meet it instead; 0 is off"
    )
    probe_when: Literal["criterion", "always"] = Field(
        "criterion", description="probe only a learner that meets the criterion, or any"
    )
    probe_every: int = Field(10, ge=1, description="fewest epochs between a learner's probes")
    probe_after_solved: bool = Field(False, description="keep probing a solved learner")
    probe_steps: int = Field(2000, ge=1, le=10_000_000, description="length of a probe")
    stop_when_solved: bool = Field(True, description="stop a learner once it passes a probe")
    after_solved: int = Field(0, ge=0, description="further epochs of training before it stops")
    test_steps: int = Field(5000, ge=1, le=10_000_000, description="length of the final test")
    log_every: int = Field(
        0, ge=0, description="epochs between points of the curves; 0 spaces them ever wider"
    )
    engine: Literal["auto", "lanes", "torch"] = Field(
        "auto", description="auto is lanes, or torch if lanes lacks an operation"
    )


class Analysis(BaseModel, frozen=True):
    seeds: int = Field(64, ge=0, description="number of seeds to analyse, from the first")
    steps: int = Field(1000, ge=200, le=100_000, description="length of the analysis stream")
    max_slots: int = Field(32, ge=1, description="a larger net's slots are not analysed")
    used_above: float = Field(
        0.01, gt=0, le=1, description="the rise in errors at which a lesioned slot was in use"
    )
    track: list[Literal["errors", "slots"]] = Field(
        [], description="what to follow during learning: errors, slots or both"
    )
    every: int = Field(10, ge=1, description="epochs between tracked measurements")
    score_steps: int = Field(
        500, ge=1, le=10_000_000, description="length of a stream that scores one stage's task"
    )


Factor = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class RowTraining(BaseModel, frozen=True):
    """The settings that a task of rows adds to `[training]`."""

    patience: int = Field(
        20, ge=0, description="epochs with no better validation loss; 0 never stops"
    )
    validate_every: int = Field(1, ge=1, description="epochs between validations")
    extra_weight: float = Field(
        1.0, ge=0, description="weight of an extra head's loss; the main one's is 1"
    )
    extra_rate: float = Field(
        1.0, ge=0, description="rate factor of the extra heads' output weights"
    )
    head_weights: dict[str, Factor] = Field({}, description="the loss weight of any head, by name")
    head_rates: dict[str, Factor] = Field({}, description="the rate factor of any head, by name")

    def by_head(self, data: Dataset) -> dict[str, Any]:
        """`head_weights` for each head, and `output_rates` for each output."""
        names = [head.name for head in data.heads]
        weights = [self.head_weights.get(names[0], 1.0)]
        weights += [self.head_weights.get(name, self.extra_weight) for name in names[1:]]
        rates = [self.head_rates.get(names[0], 1.0)]
        rates += [self.head_rates.get(name, self.extra_rate) for name in names[1:]]
        outputs = [head.outputs for head in data.heads]
        return {"head_weights": weights, "output_rates": np.repeat(rates, outputs)}


class Heads(BaseModel):
    """What every model takes in `[model]`, unless it has a setting of that name itself."""

    heads: Literal["shared", "separate"] = Field(
        "shared", description="shared outputs, or separate ones for each task"
    )
