"""Reads every symbol that a learner trains on, and counts what should have been withheld."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population
from slotlab.training.table_buffer import Table

if TYPE_CHECKING:
    from slotlab.training.recipe import Recipe

BUFFER = "rehearsal buffer"


def begin(recipe: "Recipe", learners: int) -> Population:
    """The counts are by stage, with the buffer last."""
    if not recipe.tests.watcher:
        return {}
    shape = learners, len(recipe.curriculum.stages) + 1
    sources = "stream", *recipe.remedy.tracks
    states = {f"audit/{name}": np.zeros(learners, np.int64) for name in sources}
    return states | {f"audit/{name}": np.zeros(shape, np.int64) for name in ("steps", "sightings")}


def read(
    recipe: "Recipe",
    arrays: Population,
    symbols: NDArray[Any],
    source: str = "stream",
    batches: NDArray[np.int64] | None = None,
) -> None:
    """`batches` are the learners, if these symbols do not follow on from their earlier ones."""
    if watcher := recipe.tests.watcher:
        rows = np.arange(symbols.shape[1]) if batches is None else batches
        state = arrays[f"audit/{source}"] if batches is None else np.zeros(len(rows), np.int64)
        at = rows, arrays["curriculum/stage"][rows] if source == "stream" else -1
        arrays["audit/steps"][at] += len(symbols)
        arrays["audit/sightings"][at] += watcher.sightings(state, symbols)


def table(recipe: "Recipe", population: Population) -> Table:
    learner, source = met = np.nonzero(population["audit/steps"])
    names = np.array([*recipe.curriculum.names, BUFFER])
    counts = {name: population[f"audit/{name}"][met] for name in ("steps", "sightings")}
    return {"seed": population["seed"][learner], "source": names[source]} | counts
