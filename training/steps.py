"""Running totals of the engine's records."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Steps
from slotlab.tasks.sampler import Sample


class Tally(NamedTuple):
    """Each learner's totals. They add up step by step, so their bits never depend on the block."""

    loss: NDArray[np.float64]
    errors: NDArray[np.float64]
    asked: NDArray[np.float64]

    @staticmethod
    def zeros(learners: int) -> "Tally":
        return Tally(*np.zeros((3, learners)))

    def add(self, sample: Sample, records: Steps) -> None:
        _add(*self, records["loss"], records["error"], sample.response)

    def means(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Loss and accuracy, over the steps at which a response was asked for."""
        asked = np.maximum(self.asked, 1)
        return self.loss / asked, 1 - self.errors / asked


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def _add(loss: Any, errors: Any, asked: Any, losses: Any, wrong: Any, response: Any) -> None:
    for step in range(len(losses)):
        for k in range(len(loss)):
            counts = response[step, k] >= 0
            loss[k] += losses[step, k] * counts  # a product, so that NaN still shows
            errors[k] += wrong[step, k] * counts
            asked[k] += counts
