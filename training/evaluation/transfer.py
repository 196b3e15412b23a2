"""Forgetting and transfer, from each learner's score matrix. Each result is `[learner]`.

`scores[learner, i, j]` is the score on task j after the learner's ith stage; row 0 is before any
training. `taught[learner, i - 1]` is that stage's task. Rows past a learner's end are NaN and -1.
"""

import numpy as np
from numpy.typing import NDArray

from slotlab.training.types import Floats

Labels = NDArray[np.int64]


def transfer(scores: Floats, taught: Labels) -> dict[str, Floats]:
    """Final accuracy, transfer and forgetting. A measure with no task to average over is NaN."""
    learners, rows, tasks = scores.shape
    each, end = np.arange(learners), np.isfinite(scores[:, 1:, 0]).sum(1)
    final = scores[each, end]
    visits = taught[:, :, None] == np.arange(tasks)
    first, last = 1 + visits.argmax(1), rows - 1 - visits[:, ::-1].argmax(1)
    earlier = visits.any(1) & (last < end[:, None])
    later = visits.any(1) & (first > 1)

    def at(row: Labels) -> Floats:
        return np.take_along_axis(scores, row[:, None], 1)[:, 0]

    between = (np.arange(rows) > 0) & (np.arange(rows) < end[:, None])
    best = np.where(between[:, :, None], scores, 0).max(1)
    return {
        "final_accuracy": _mean(final, np.ones_like(earlier)),
        "backward_transfer": _mean(final - at(last), earlier),
        "forward_transfer": _mean(at(first - 1) - scores[:, 0], later),
        "forgetting": _mean(best - final, earlier),
    }


def savings(times: Floats, taught: Labels) -> Floats:
    """The share of the time to learn that is saved when a task first comes back after another."""
    first, again = np.zeros((2, len(taught)))
    each = np.arange(len(taught))
    begins = np.diff(taught, axis=1, prepend=-1) != 0
    for task in range(taught.max(initial=-1) + 1):
        visit_number = np.cumsum(begins & (taught == task), 1)
        returned = visit_number[:, -1] >= 2
        first += returned * times[each, (visit_number == 1).argmax(1)]
        again += returned * times[each, (visit_number == 2).argmax(1)]
    return np.asarray(1 - again / np.where(first > 0, first, np.nan))


def _mean(values: Floats, counted: NDArray[np.bool_]) -> Floats:
    total = np.ascontiguousarray(np.where(counted, values, 0)).sum(1)
    return np.asarray(total / np.where(counted.any(1), counted.sum(1), np.nan))
