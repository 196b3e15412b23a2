"""Counts the withheld patterns among the symbols that a learner trains on. There should be none."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population
from slotlab.training.setup import Setup


def read(
    setup: Setup,
    arrays: Population,
    symbols: NDArray[Any],
    source: str = "stream",
    batches: NDArray[np.int64] | None = None,
) -> None:
    """Adds `[step, learner]` symbols of the stream, or of a remedy's track, to the audit.

    `batches` are the learners' rows, if the symbols do not follow on from their earlier ones.
    """
    if watcher := setup.tests.watcher:
        rows = np.arange(symbols.shape[1]) if batches is None else batches
        state = arrays[f"audit/{source}"] if batches is None else np.zeros(len(rows), np.int64)
        at = rows, arrays["curriculum/stage"][rows] if source == "stream" else -1
        arrays["audit/steps"][at] += len(symbols)
        arrays["audit/sightings"][at] += watcher.sightings(state, symbols)
