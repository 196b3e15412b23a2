"""What every training loop shares: the learners' progress, their events, and how they finish."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population, count, group, named, select
from slotlab.tasks.sampler import Sampler
from slotlab.training.observer import NEVER, Epoch, Observer
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import TableBuffer
from slotlab.training.types import Flags, Rows

PROGRESS = (
    *("epochs", "clean_epochs", "criterion_at", "solved_at"),
    *("probed_at", "probes", "diverged", "multiply_adds"),
)
LOG_GAPS = np.array([m * 10**k for k in range(9) for m in (1, 2, 5)])


class Context(NamedTuple):
    """What a block gives to each of its loops."""

    backend: Backend
    sampler: Sampler
    observers: list[Observer]
    buffer: TableBuffer
    donor_grew: Callable[[Rows, Rows], Flags]  # from seeds and epochs, for yoked growth


class Loop(ABC):
    """Trains learners of one size. They leave it as `finished`, or as `growing` to get more slots.

    `arrays` is their population. It keeps the rows of those that have left, which `live` marks.
    """

    def __init__(self, setup: Setup, population: Population, context: Context) -> None:
        self.setup, self.training, self.context = setup, setup.training, context
        self.finished: list[Population] = []
        self.growing: list[Population] = []
        self._take(population)

    @abstractmethod
    def epoch(self) -> None:
        """Trains every live learner for an epoch or more, and calls `observe` and `finish`."""

    def near_cap(self) -> bool:
        """Whether `max_epochs` could make a difference to the next call of `epoch`."""
        return bool(self.age.max(initial=0, where=self.live) + 1 >= self.training.max_epochs)

    def state(self) -> Population:
        """The population from which a new loop would go on exactly as this one."""
        return self.arrays | {"life/live": self.live}

    def successor(self) -> "Loop":
        """The loop for the `growing` learners, at their new size."""
        raise TypeError(f"{type(self).__name__} does not grow its learners")

    def observe(self, epoch: Epoch) -> Flags:
        """Shows an epoch to the observers. The result flags the learners that they stop."""
        stops = np.zeros(len(self.live), bool)
        for observer in self.context.observers:
            if (
                flags := observer.after_epoch(self.setup, self.arrays, epoch, self.mark)
            ) is not None:
                stops |= flags
        return stops

    def mark(self, event: str, rows: Rows) -> None:
        """Logs an event and tells the observers. A milestone's epoch is kept in `progress`."""
        if len(rows):
            if f"{event}_at" in self.progress:
                self.progress[f"{event}_at"][rows] = self.age[rows]
            self.log_event(event, rows)
            self.announce(event, rows)

    def announce(self, event: str, rows: Rows) -> None:
        for observer in self.context.observers:
            observer.at_event(self.setup, self.arrays, event, rows)

    def announce_stages_left(self, rows: Rows, stages: Rows) -> None:
        for observer in self.context.observers:
            observer.after_stage(self.setup, self.arrays, rows, stages)

    def finish(self, rows: Rows, loss: NDArray[Any]) -> None:
        """Ends these learners' training. One whose loss or weights are not finite has diverged."""
        if len(rows):
            sound = np.isfinite(loss)
            for weight in group(self.arrays, "weights").values():
                sound &= np.isfinite(weight[rows]).reshape(len(rows), -1).all(1)
            diverged = rows[~sound]
            self.progress["diverged"][diverged], self.progress["solved_at"][diverged] = 1, NEVER
            self.log_event("diverged", diverged)
            self.announce("end", rows)
            self._leave(rows, self.finished)

    def log_event(self, event: str, rows: Rows, trigger: str = "", units: int = 0) -> None:
        if len(rows):
            stage = self.setup.curriculum.names[self.arrays["curriculum/stage"][rows]]
            size = units or self.setup.units(self.arrays, rows)
            self._write("events", rows, event=event, stage=stage, trigger=trigger, units=size)

    def log_curve(self, rows: Rows, loss: NDArray[Any], accuracy: NDArray[Any]) -> None:
        units, passed = (
            self.setup.units(self.arrays, rows),
            self.arrays["curriculum/position"][rows],
        )
        self._write("curves", rows, loss=loss, accuracy=accuracy, units=units, stages_passed=passed)

    def _take(self, arrays: Population) -> None:
        self.arrays = {key: array for key, array in arrays.items() if not key.startswith("life/")}
        self.live = arrays.get("life/live", np.ones(count(arrays), bool))
        self.progress = group(arrays, "progress")
        self.age = self.progress["epochs"]

    def _leave(self, rows: Rows, destination: list[Population]) -> None:
        destination.append(select(self.arrays, rows))
        self.live[rows] = False

    def _write(self, table: str, rows: Rows, **columns: object) -> None:
        whose = {"seed": self.arrays["seed"][rows], "epoch": self.age[rows]}
        self.context.buffer.add(table, whose | columns)


def no_progress(learners: int) -> Population:
    """The group `progress`, and the running totals behind the curves, before any training."""
    totals = {name: np.zeros(learners) for name in ("loss", "errors", "asked")}
    counts = {name: np.zeros(learners, np.int64) for name in PROGRESS}
    return named("tally", totals) | named("progress", counts)


def is_logged(epochs: Rows, every: int) -> Flags:
    """Which epochs get a point of the curves. With `every` at 0, the gaps widen.

    That gives each epoch to 25, every 2nd to 50, every 5th to 125, every 10th to 250, and so on.
    """
    return np.asarray(epochs % (every or LOG_GAPS[LOG_GAPS.searchsorted(epochs / 25)]) == 0)
