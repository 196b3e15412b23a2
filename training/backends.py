"""Chooses a back end from the recipe alone, never from timing or the number of seeds."""

from dataclasses import dataclass, field, replace

import numpy as np

from slotlab.engine.batched import Batched
from slotlab.engine.lanes.backend import Lanes
from slotlab.engine.lanes.memory import Memory
from slotlab.engine.lanes.program import Unsupported
from slotlab.engine.lanes.schedule import Lowered, lower
from slotlab.engine.rule import Engine
from slotlab.training.analysis.observer import observed, observing_rule
from slotlab.training.recipe import Recipe

MOST_NUMBERS = 32_000_000  # for one learner, which is 2 GB for a vector of 16


@dataclass(frozen=True)
class Backend:
    """It is chosen once and sent to the workers. They trace only the sizes that nets grow to."""

    lowered: dict[int, Lowered] = field(default_factory=dict)  # by units; empty for torch
    lacking: str | None = None  # the operation that ruled lanes out
    observing: dict[int, Lowered | None] = field(default_factory=dict)
    _compiled: dict[int, Lanes] = field(default_factory=dict)

    @staticmethod
    def choose(recipe: Recipe) -> "Backend":
        lacking = None
        if recipe.training.engine != "torch":
            try:
                sizes = {each.learner.units: each for each in (recipe, recipe.largest())}
                backend = Backend({units: _lowered(each) for units, each in sizes.items()})
                if recipe.analysed and recipe.analyses_slots:
                    backend.observing[recipe.learner.units] = _lowered_observer(recipe)
                return backend
            except Unsupported as operation:
                lacking = str(operation)
        # Whatever vmap cannot do should fail now, not in every trial.
        one_step = {key: np.zeros((1, *shape, 1)) for key, shape in recipe.rule.case_shapes.items()}
        Batched(replace(recipe.rule, window=1)).load(recipe.population([0])).train(one_step)
        return Backend(lacking=lacking)

    def engine(self, recipe: Recipe) -> Engine:
        if not self.lowered:
            return Batched(recipe.rule)
        if (units := recipe.learner.units) not in self.lowered:
            self.lowered[units] = _lowered(recipe)
        return self._lanes(self.lowered[units])

    def observer(self, recipe: Recipe) -> Engine:
        """Runs the same learners with their gates and state on record."""
        units = recipe.learner.units
        if self.lowered and units not in self.observing:
            self.observing[units] = _lowered_observer(recipe)
        lowered = self.observing.get(units)
        return self._lanes(lowered) if lowered else Batched(observing_rule(recipe))

    def _lanes(self, lowered: Lowered) -> Lanes:
        if id(lowered) not in self._compiled:
            self._compiled[id(lowered)] = Lanes(lowered)
        return self._compiled[id(lowered)]


def _lowered(recipe: Recipe) -> Lowered:
    lowered = lower(recipe.rule, recipe.population([0]))
    if (numbers := Memory(lowered, lowered.train).size) > MOST_NUMBERS:
        raise ValueError(
            f"with this training.window it needs {numbers:,} numbers of working memory, "
            f"and the limit is {MOST_NUMBERS:,}"
        )
    return lowered


def _lowered_observer(recipe: Recipe) -> Lowered | None:
    try:
        return lower(observing_rule(recipe), observed(recipe.population([0])))
    except Unsupported:  # only `activations` can need what training did not
        return None
