"""The block that a yoked one takes its times from. Nothing else of it is kept."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from slotlab.engine.rule import Population, group, named
from slotlab.training.generalisation.suites import Tests
from slotlab.training.growth.allocation import Growth
from slotlab.training.life import Flags, Rows
from slotlab.training.recipe import Recipe

if TYPE_CHECKING:
    from slotlab.training.block import Block


class Donors:
    def __init__(
        self, recipe: Recipe, begin: Callable[..., "Block"], seeds: Sequence[int], saved: Population
    ) -> None:
        self.block: Block | None = None
        self._times = saved.get("times", np.array([np.iinfo(np.int64).max]))
        self._span = recipe.training.max_epochs + 1
        growth = recipe.growth
        if growth and growth.donor and (not saved or group(saved, "block")):
            self._offset = growth.trigger.rule.offset
            stopping = {"stop_when_solved": True, "after_solved": 0, "test_steps": 1}
            own = replace(
                recipe,
                growth=Growth(growth.settings, growth.donor),
                training=recipe.training.model_copy(update=stopping),
                tests=Tests(recipe.tests.whole),
                analysed=range(0),
            )
            theirs = [seed + self._offset for seed in seeds]
            self.block = begin(own, seeds=theirs, saved=group(saved, "block"))

    def step(self) -> bool:
        """False once there is nothing left to train."""
        if self.block is None:
            return False
        self.block.step()
        if events := self.block.journal.take("events").get("events"):
            times = (events["seed"] - self._offset) * self._span + events["epoch"]
            self._times = np.union1d(self._times, times[events["event"] == "grow"])
        self.block = None if self.block.done else self.block
        return True

    def grew(self, seeds: Rows, epochs: Rows) -> Flags:
        now = seeds * self._span + epochs
        return np.asarray(self._times[self._times.searchsorted(now)] == now)

    def state(self) -> Population:
        return {"times": self._times} | named("block", self.block.state() if self.block else {})
