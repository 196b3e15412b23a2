"""Yoked growth: a block of donors trains first, and only the epochs at which they grew are kept."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from slotlab.engine.rule import Population, group, named
from slotlab.training.trainer import Trainer
from slotlab.training.types import Flags, Rows


class Donors:
    def __init__(
        self, trainer: Trainer, begin: Callable[..., Any], seeds: Sequence[int], saved: Population
    ) -> None:
        """`begin` makes a `Block`."""
        self.block: Any = None
        # A growth is stored as seed × span + epoch. The largest integer ends the sorted array.
        self._times = saved.get("times", np.array([np.iinfo(np.int64).max]))
        self._span = trainer.training.max_epochs + 1
        if (donor := trainer.donor()) and (not saved or group(saved, "block")):
            trainer, self._offset = donor
            donor_seeds = [seed + self._offset for seed in seeds]
            self.block = begin(trainer, seeds=donor_seeds, saved=group(saved, "block"))

    def step(self) -> bool:
        """Trains the donors for an epoch. The result is false if none was left to train."""
        if self.block is None:
            return False
        self.block.step()
        if events := self.block.buffer.take("events").get("events"):
            times = (events["seed"] - self._offset) * self._span + events["epoch"]
            self._times = np.union1d(self._times, times[events["event"] == "grow"])
        self.block = None if self.block.done else self.block
        return True

    def grew(self, seeds: Rows, epochs: Rows) -> Flags:
        """Whether each learner's donor grew at that epoch."""
        now = seeds * self._span + epochs
        return np.asarray(self._times[self._times.searchsorted(now)] == now)

    def state(self) -> Population:
        return {"times": self._times} | named("block", self.block.state() if self.block else {})
