"""Chooses a back end from the recipe alone, never from timing or the number of seeds."""

from dataclasses import dataclass
from functools import cached_property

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
        if recipe.training.engine == "torch":
            return Backend()
        try:
            return Backend(lower(recipe.rule, recipe.population([0])))
        except Unsupported as operation:
            return Backend(lacking=str(operation))

    def engine(self, recipe: Recipe) -> Engine:
        return self._lanes or Batched(recipe.rule)

    @cached_property
    def _lanes(self) -> Lanes | None:
        return self.lowered and Lanes(self.lowered)
