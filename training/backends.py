"""Chooses a back end from the recipe alone, never from timing or the number of seeds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slotlab.engine.batched import Batched
from slotlab.engine.lanes.backend import Lanes
from slotlab.engine.lanes.program import Unsupported
from slotlab.engine.lanes.schedule import Lowered, lower
from slotlab.engine.rule import Engine
from slotlab.training.recipe import Recipe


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
                return Backend(lower(recipe.rule, example))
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
        return self.lowered and Lanes(self.lowered)
