"""Chooses a back end from the recipe alone, never from timing or the number of seeds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from slotlab.engine.batched import CPU, Batched
from slotlab.engine.cuda.backend import CHECKED_LEARNERS, Cuda
from slotlab.engine.cuda.devices import Device
from slotlab.engine.lanes.backend import Lanes
from slotlab.engine.lanes.layout import Layout, faster_alone
from slotlab.engine.lanes.memory import Memory
from slotlab.engine.lanes.native import Processor
from slotlab.engine.lanes.program import Unsupported
from slotlab.engine.lanes.schedule import Lowered, lower
from slotlab.engine.minibatch import Minibatched, minibatched
from slotlab.engine.rule import Engine, Population, Rule
from slotlab.training.analysis.observer import observed, observing_rule
from slotlab.training.learner import frozen
from slotlab.training.recipe import Recipe

LARGEST_BUNCH, FROZEN_BUNCH = 32, 16
MOST_NUMBERS = 32_000_000  # for one learner, which is 2 GB for a vector of 16

Variant = tuple[int, tuple[str, ...]]  # of a rule: its units, and what each case brings


@dataclass(frozen=True)
class Backend:
    """It is chosen once and sent to the workers. They trace only the sizes that nets grow to."""

    lowered: dict[Variant, Lowered] = field(default_factory=dict)  # empty for torch
    lacking: str | None = None  # the operation that ruled lanes out
    aids: dict[tuple[str, int], Lowered | None] = field(
        default_factory=dict
    )  # by purpose and units
    _compiled: dict[tuple[int, object], Any] = field(default_factory=dict)
    aids_on_lanes: bool = False  # though it has no rule for training
    device: Device | None = None  # a GPU, in place of the CPU
    learners: int = 1024  # that it expects at once. That decides its speed, and none of its bits

    @staticmethod
    def for_aids(recipe: Recipe) -> "Backend":
        """For learners that will not train."""
        return Backend(aids_on_lanes=recipe.training.engine != "torch")

    @staticmethod
    def choose(recipe: Recipe) -> "Backend":
        lacking = None
        if recipe.training.engine != "torch":
            try:
                sizes = {_variant(each): each for each in (recipe, recipe.largest())}
                backend = Backend({variant: _lowered(each) for variant, each in sizes.items()})
                if recipe.analysed and recipe.analyses_slots:
                    backend.observer(recipe)
                if not recipe.fit:
                    backend.examining(recipe)
                return backend
            except Unsupported as operation:
                lacking = str(operation)
            except TooLarge:  # torch tapes nothing of rows, which it takes all at once
                if not recipe.fit or recipe.training.engine == "lanes":
                    raise
        # Whatever vmap cannot do should fail now, not in every trial.
        one_step = {key: np.zeros((1, *shape, 1)) for key, shape in recipe.rule.case_shapes.items()}
        cohort = Batched(replace(recipe.rule, window=1)).load(recipe.population([0]))
        (cohort.run if recipe.phases else cohort.train)(one_step)
        return Backend(lacking=lacking)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """What has been compiled is this process's own."""
        return Backend, (self.lowered, self.lacking, self.aids, {}, self.aids_on_lanes)

    def serving(self, learners: int) -> "Backend":
        """The two share all that either traces or compiles."""
        return replace(self, learners=learners)

    def on(self, device: Device) -> "Backend":
        """As `serving`. On lanes, the device changes no bit either."""
        return replace(self, device=device)

    def engine(self, recipe: Recipe) -> Engine:
        if not self.lowered:
            return self._torch(recipe.rule)
        if (variant := _variant(recipe)) not in self.lowered:
            self.lowered[variant] = _lowered(recipe)
        return _served(self._lanes(self.lowered[variant]), _bunch(recipe))

    def examining(self, recipe: Recipe) -> Engine:
        """Runs `frozen` learners in evaluation mode, with no noise and no remedy."""
        rule = Rule(recipe.step, None, 1, recipe.encoding.shapes)
        bunch = FROZEN_BUNCH if recipe.fit else 1
        return self.aid("examining", recipe, lambda: (rule, frozen(recipe.population([0]))), bunch)

    def observer(self, recipe: Recipe) -> Engine:
        """Runs the same learners with their gates and state on record."""
        rule = observing_rule(recipe)
        return self.aid("observer", recipe, lambda: (rule, observed(recipe.population([0]))))

    def aid(
        self,
        purpose: str,
        recipe: Recipe,
        make: Callable[[], tuple[Rule, Population]],
        bunch: int = 1,
    ) -> Engine:
        """Runs another rule for the same learners. `make` gives it, and an example of them."""
        key = purpose, recipe.learner.units
        if (self.lowered or self.aids_on_lanes) and key not in self.aids:
            try:
                self.aids[key] = _lower(*make(), bunch)
            except Unsupported:  # `activations` may need what training did not
                self.aids[key] = None
        if lowered := self.aids.get(key):
            return _served(self._lanes(lowered), bunch)
        return self._torch(make()[0])

    def _torch(self, rule: Rule) -> Engine:
        return Batched(rule, self.device.memory if self.device else CPU)

    def _lanes(self, lowered: Lowered) -> Engine:
        if not self.device:
            return self._on_cpu(lowered, self.learners)
        if (key := (id(lowered), self.device)) not in self._compiled:
            self._compiled[key] = Cuda(self._on_cpu(lowered, CHECKED_LEARNERS), self.device)
        engine: Engine = self._compiled[key]
        return engine

    def _on_cpu(self, lowered: Lowered, learners: int) -> Lanes:
        alone = faster_alone(lowered, learners, Processor.host().lanes)
        if (key := (id(lowered), alone)) not in self._compiled:
            self._compiled[key] = Lanes(lowered, alone=alone)
        lanes: Lanes = self._compiled[key]
        return lanes


def _variant(recipe: Recipe) -> Variant:
    """Nets grow, and a relearning test may wipe their state where training did not."""
    return recipe.learner.units, tuple(recipe.rule.case_shapes)


def _bunch(recipe: Recipe) -> int:
    """The rows of a batch are independent, so a step can take several."""
    sizes = range(1, 1 + LARGEST_BUNCH) if recipe.fit and not recipe.phases else [1]
    return max(size for size in sizes if recipe.training.window % size == 0)


def _lower(rule: Rule, example: Population, bunch: int) -> Lowered:
    return lower(minibatched(rule, bunch) if bunch > 1 else rule, example)


def _served(engine: Engine, bunch: int) -> Engine:
    return Minibatched(engine, bunch) if bunch > 1 else engine


class TooLarge(ValueError):
    """For lanes."""


def _lowered(recipe: Recipe) -> Lowered:
    lowered = _lower(recipe.rule, recipe.population([0]), _bunch(recipe))
    if (
        numbers := Memory(lowered, Layout.abreast(lowered.train or lowered.run)).size
    ) > MOST_NUMBERS:
        raise TooLarge(
            f"with this training.window it needs {numbers:,} numbers of working memory, "
            f"and the limit is {MOST_NUMBERS:,}"
        )
    return lowered
