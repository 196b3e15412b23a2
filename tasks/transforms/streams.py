"""Exact comparisons between the streams of two tasks that share their symbols."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine

States = NDArray[np.int64]


def same_stream(first: Machine, second: Machine) -> bool:
    """Whether the two draw the same strings as often, and ask for the same answers."""
    if first.lesson and second.lesson:
        teaching = len(first.lesson.data.heads) == 1 or (
            first.lesson.use.teach == second.lesson.use.teach
        )
        return teaching and first.lesson.use.sweep == second.lesson.use.sweep
    if first.recording or second.recording:
        return first.recording is second.recording
    if not (
        np.array_equal(first.features, second.features)
        and np.array_equal(np.asarray(first.targets), np.asarray(second.targets))
        and (first.tolerance, first.predicts) == (second.tolerance, second.predicts)
    ):
        return False
    a, b = _reached_together(first, second, lambda a, b: first.probability[a] > 0)
    answered = (first.probability[a] > 0) & (not first.predicts)
    return np.allclose(first.probability[a], second.probability[b], 0, 1e-12) and np.array_equal(
        first.response[a][answered], second.response[b][answered]
    )


def trains_on_test_cases(stage: Machine, task: Machine) -> bool:
    """Whether a stage can draw a step that the task keeps for its test."""
    if task.held_out is None:
        return False
    tested, trained = (machine.frequencies() > 1e-9 for machine in (task.for_test(), task))
    drawn, in_task = stage.probability > 0, (task.probability > 0) | (task.held_out > 0)
    a, b = _reached_together(stage, task, lambda a, b: drawn[a] & in_task[b])
    return bool((drawn[a] & tested[b] & ~trained[b]).any())


def _reached_together(
    first: Machine, second: Machine, followed: Callable[[States, States], NDArray[np.bool_]]
) -> tuple[States, States]:
    """The pairs of states that one string leads to. `followed` gives `[pair, symbol]` to go on."""
    size, seen, newest = len(second.following), {0}, np.zeros(1, np.int64)
    while len(newest):
        a, b = np.divmod(newest, size)
        after = (first.following[a].astype(np.int64) * size + second.following[b])[followed(a, b)]
        found = set(np.unique(after).tolist()) - seen
        seen |= found
        newest = np.array(list(found), np.int64)
    return np.divmod(np.array(list(seen)), size)
