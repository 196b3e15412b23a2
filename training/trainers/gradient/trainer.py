"""The trainer of every condition that no other trainer claims."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from slotlab.engine.rule import Population, group, named
from slotlab.training.growth.allocation import Growth
from slotlab.training.loop import Context, Loop
from slotlab.training.optimizers import OPTIMIZERS
from slotlab.training.setup import Setup
from slotlab.training.trainer import Choice, Footprint, Options, Trainer
from slotlab.training.trainers.gradient import noise
from slotlab.training.trainers.gradient.growth_check import check_growth
from slotlab.training.trainers.gradient.rule import Backpropagation


@dataclass(frozen=True, eq=False, kw_only=True)
class GradientTrainer(Backpropagation, Trainer):
    description = "gradient descent"
    refuses = {}  # noqa: RUF012
    optimizers, training_keys = OPTIMIZERS, None

    @classmethod
    def suits(cls, choice: Choice) -> bool:
        return True

    @classmethod
    def fields_from(cls, setup: Setup, options: Options) -> dict[str, Any]:
        optimizer = {"optimizer": options.optimizer, "settings": options.optimizer_settings}
        return optimizer | {"growth": options.growth, "remedy": options.remedy}

    def start(self, population: Population, context: Context) -> Loop:
        from slotlab.training.trainers.gradient.loop import GradientLoop  # it loads the compilers

        return GradientLoop(self, population, context)

    @property
    def told(self) -> list[str]:
        signals = self.growth.trigger.told if self.growth else []
        return [*signals, *self.remedy.told, *super().told]

    @property
    def stored_cases(self) -> int:
        return self.remedy.stored_cases

    def check(self) -> None:
        if self.growth:
            check_growth(self)

    def newborn(self, seeds: Sequence[int]) -> Population:
        population = self.population(seeds)
        if self.growth:
            population |= self.growth.begin(len(seeds), self.learner.units)
        population |= noise.begin(self, population["seed"])
        return population | self.remedy.begin(self, population["seed"])

    def carried_over(self, population: Population) -> Population:
        """The age restarts at 0, and so does any schedule. The last allocation is in the past."""
        population = noise.begin(self, population["seed"]) | population
        if self.training.schedule:
            settings = group(self.with_optimizer(population), "fixed/training")
            population |= named("fixed/training", settings)
        if self.growth:
            population["growth/last_at"] -= population["progress/epochs"]
        return population

    def donor(self) -> tuple[Trainer, int] | None:
        if not (self.growth and self.growth.donor):
            return None
        growth = Growth(self.growth.settings, self.growth.donor)
        donor = replace(self.until_solved(self.tests.whole), growth=growth)
        return donor, self.growth.trigger.rule.offset

    def largest(self) -> Self:
        growth = self.growth
        return self.resized(growth.settings.max_slots) if growth and growth.adds_slots else self

    def at_size_of(self, learners: Population) -> Self:
        return self.resized(learners["growth/held"].shape[1]) if self.growth else self

    def footprint(self) -> Footprint:
        usual, buffers = super().footprint(), self.remedy.begin(self, np.arange(1))
        return usual._replace(held=usual.held + sum(array.size for array in buffers.values()))
