"""When to allocate a slot.

After each epoch, `grows` gets arrays with an entry for each learner, and says which ones grow. It
gets only the signals that it names as arguments, so its signature is all that it can know.
`memory` holds the numbers of `initial_memory()`, as arrays for the rule to change.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Memory = dict[str, Floats]


@dataclass
class Error:
    """Grow at a sudden fall in the running mean of success (Krueger & Dayan 2009)."""

    fall: Annotated[float, Field(gt=0, lt=1, description="accuracy lost since its peak")] = 0.1
    smoothing: Annotated[float, Field(ge=1, description="epochs that the mean looks back")] = 2.0
    within: Annotated[float, Field(ge=1, description="epochs that a peak is remembered")] = 10.0

    def initial_memory(self) -> dict[str, float]:
        return {"mean": 0.0, "peak": 0.0}

    def grows(self, memory: Memory, accuracy: Floats, age: Floats) -> Flags:
        mean = memory["mean"] + (accuracy - memory["mean"]) / self.smoothing
        peak = np.maximum(mean, memory["peak"] + (mean - memory["peak"]) / self.within)
        fallen = memory["peak"] - mean >= self.fall
        # Both start afresh after an allocation, so that one fall adds one slot.
        memory["mean"] = np.where(age == 1, accuracy, mean)
        memory["peak"] = np.where(age == 1, accuracy, peak)
        return fallen & (age > 1)


@dataclass
class Plateau:
    """Grow when errors persist: a stretch of epochs is little better than the one before."""

    stretch: Annotated[int, Field(ge=1, description="epochs in a stretch")] = 25
    gain: Annotated[float, Field(ge=0, le=1, description="fall in errors that is progress")] = 0.1
    tolerance: Annotated[float, Field(ge=0, lt=1, description="error rate that is let be")] = 0.005

    def initial_memory(self) -> dict[str, float]:
        return {"errors": 0.0, "before": 0.0}

    def grows(self, memory: Memory, accuracy: Floats, age: Floats) -> Flags:
        errors, before = memory["errors"] + (1 - accuracy) / self.stretch, memory["before"]
        ended = age % self.stretch == 0
        memory["errors"], memory["before"] = errors * ~ended, np.where(ended, errors, before)
        stuck = (np.minimum(errors, before) > self.tolerance) & (errors > (1 - self.gain) * before)
        return np.asarray(stuck & ended & (age > self.stretch))


class Manual:
    """Grow as each new sub-task of the curriculum begins."""

    def grows(self, new_subtask: Flags) -> Flags:
        return new_subtask


@dataclass
class Random:
    """A control: grow at random times."""

    mean_gap: Annotated[float, Field(ge=1, description="mean epochs between allocations")] = 50.0

    def grows(self, draw: Floats) -> Flags:
        return draw < 1 / self.mean_gap


@dataclass
class Yoked:
    """A control: grow when a donor did. The donor is another seed, under a rule of its own."""

    donor: Annotated[str, Field(description="the donor's rule")] = "error"
    offset: Annotated[
        int, Field(ge=1, le=3 * 10**9, description="the donor's seed less this learner's")
    ] = 2 * 10**9

    def grows(self, donor_grew: Flags) -> Flags:
        return donor_grew


class Never:
    """Keep the slots that the net was born with."""

    def grows(self) -> bool:
        return False
