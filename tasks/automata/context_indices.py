"""Indices of proactive control in a cue–probe task (Gonthier et al. 2016).

A learner that acts on the cue errs when the expected probe fails to come (AY). One that waits for
the probe errs when it follows the wrong cue (BX).
"""

from dataclasses import astuple, dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.task import Counts

probit = np.vectorize(NormalDist().inv_cdf, otypes=[float])


@dataclass(frozen=True)
class ContextIndices:
    """Computes the indices. Each field is the task's name for that trial type."""

    ax: str
    ay: str
    bx: str

    def __call__(self, errors: Counts, trials: Counts) -> dict[str, NDArray[np.float64]]:
        ax, ay, bx = ((errors[kind] + 0.5) / (trials[kind] + 1) for kind in astuple(self))
        return {
            "ay_errors": errors[self.ay] / np.where(trials[self.ay], trials[self.ay], np.nan),
            "bx_errors": errors[self.bx] / np.where(trials[self.bx], trials[self.bx], np.nan),
            "proactive_index": (ay - bx) / (ay + bx),
            "d_prime_context": probit(1 - ax) - probit(bx),
        }
