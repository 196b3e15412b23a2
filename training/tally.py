"""Running totals of the engine's records."""

from typing import Any, NamedTuple

import numpy as np
from numba import prange
from numpy.typing import NDArray

from slotlab.engine.rule import Steps
from slotlab.tasks.draws import portable
from slotlab.tasks.sampler import Sample


class Tally(NamedTuple):
    """Each learner's totals. They add up step by step, so their bits never depend on the block."""

    loss: NDArray[np.float64]
    errors: NDArray[np.float64]
    asked: NDArray[np.float64]

    def add(self, sample: Sample, records: Steps) -> None:
        _add(*self, records["loss"], records["error"], sample.response)

    def means(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Loss and accuracy, over the steps at which a response was asked for."""
        asked = np.maximum(self.asked, 1)
        return self.loss / asked, 1 - self.errors / asked


@portable
def _add(loss: Any, errors: Any, asked: Any, losses: Any, wrong: Any, response: Any) -> None:
    for step in range(len(losses)):
        for k in prange(len(loss)):
            counts = response[step, k] >= 0
            loss[k] += losses[step, k] * counts  # a product, so that NaN still shows
            errors[k] += wrong[step, k] * counts
            asked[k] += counts


@portable
def count_by_type(
    counts: Any, majority: Any, trial_type: Any, response: Any, scored: Any, wrong: Any
) -> None:
    """Adds trials, errors and the `majority` response's errors to `[3, learner, trial type]`."""
    for step in range(len(response)):
        for k in prange(response.shape[1]):
            kind = trial_type[step, k]
            counts[0, k, kind] += response[step, k] >= 0
            counts[1, k, kind] += wrong[step, k] > 0
            counts[2, k, kind] += (scored[step, k] >= 0) & (response[step, k] != majority)
