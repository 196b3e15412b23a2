"""Chooses a back end from the recipe alone, never from timing or the number of seeds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slotlab.engine.batched import Batched
from slotlab.engine.lanes.backend import Lanes
from slotlab.engine.lanes.memory import Memory
from slotlab.engine.lanes.program import Unsupported
from slotlab.engine.lanes.schedule import Lowered, lower
from slotlab.engine.rule import Engine
from slotlab.training.recipe import Recipe

MOST_NUMBERS = 32_000_000  # for one learner, which is 2 GB for a vector of 16


@dataclass(frozen=True)
class Backend:
    """It is chosen once and sent to the workers, which then have nothing to trace."""

    lowered: Lowered | None = None
    lacking: str | None = None  # the operation that ruled lanes out

    @staticmethod
    def choose(recipe: Recipe) -> "Backend":
        example, lacking = recipe.population([0]), None
        if recipe.training.engine != "torch":
            try:
                return Backend(_within_memory(lower(recipe.rule, example)))
            except Unsupported as operation:
                lacking = str(operation)
        # Whatever vmap cannot do should fail now, not in every trial.
        one_step = {key: np.zeros((1, *shape, 1)) for key, shape in recipe.rule.case_shapes.items()}
        Batched(replace(recipe.rule, window=1)).load(example).train(one_step)
        return Backend(lacking=lacking)

    def engine(self, recipe: Recipe) -> Engine:
        return self._lanes or Batched(recipe.rule)

    @cached_property
    def _lanes(self) -> Lanes | None:
        return Lanes(self.lowered) if self.lowered else None


def _within_memory(lowered: Lowered) -> Lowered:
    if (numbers := Memory(lowered, lowered.train).size) > MOST_NUMBERS:
        raise ValueError(
            f"with this training.window it needs {numbers:,} numbers of working memory, "
            f"and the limit is {MOST_NUMBERS:,}"
        )
    return lowered
