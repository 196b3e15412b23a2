"""The tables `[training]`, to which an optimiser adds settings of its own, and `[analysis]`."""

from typing import Literal

from pydantic import BaseModel, Field


class Training(BaseModel, frozen=True):
    optimizer: str = Field(
        "adam", description="adam, sgd, quickprop, random-search, or file.py:Class"
    )
    learning_rate: float = Field(0.01, ge=0, description="size of a step")
    weight_decay: float = Field(0.0, ge=0, description="this times a weight joins its gradient")
    clip: float = Field(
        0.0, ge=0, description="largest norm of a learner's gradient; 0 is no limit"
    )
    input_noise: float = Field(0.0, ge=0, le=100, description="spread of noise on each input")
    state_noise: float = Field(0.0, ge=0, le=100, description="and on the state, at each step")
    schedule: list[dict[str, float]] = Field(
        [], max_length=1000, description="an epoch, and the numbers that change after it, in each"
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
        0, ge=0, description="in place of those, so many right answers in a row"
    )
    probe_when: Literal["criterion", "always"] = Field(
        "criterion", description="probe only a learner that meets the criterion, or any"
    )
    probe_every: int = Field(10, ge=1, description="fewest epochs between a learner's probes")
    probe_after_solved: bool = Field(False, description="keep probing a solved learner")
    probe_steps: int = Field(2000, ge=1, le=10_000_000, description="length of a probe")
    stop_when_solved: bool = Field(True, description="stop a learner once it passes a probe")
    after_solved: int = Field(0, ge=0, description="epochs that it first goes on for")
    test_steps: int = Field(5000, ge=1, le=10_000_000, description="length of the final test")
    log_every: int = Field(
        0, ge=0, description="epochs between points of the curves; 0 spaces them ever wider"
    )
    engine: Literal["auto", "lanes", "torch"] = Field(
        "auto", description="auto is lanes, or torch if lanes lacks an operation"
    )


class Analysis(BaseModel, frozen=True):
    seeds: int = Field(64, ge=0, description="the first so many seeds are analysed")
    steps: int = Field(1000, ge=200, le=100_000, description="length of the stream for it")
    max_slots: int = Field(32, ge=1, description="a larger net's slots are not analysed")
    used_above: float = Field(
        0.01, gt=0, le=1, description="the rise in errors at which a lesioned slot was in use"
    )
    track: list[Literal["errors", "slots"]] = Field(
        [], description="what to follow during learning: errors, slots or both"
    )
    every: int = Field(10, ge=1, description="epochs between those looks")
    score_steps: int = Field(
        500, ge=1, le=10_000_000, description="length of a stream that scores one stage's task"
    )
