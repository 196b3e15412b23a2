"""What every way of training shares: the learners' progress, their events, and how they end."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Engine, Population, count, group, select
from slotlab.tasks.sampler import Sampler
from slotlab.training.backends import Backend
from slotlab.training.generalisation.proctor import Proctor
from slotlab.training.recipe import Recipe
from slotlab.training.scoring import Scorer
from slotlab.training.table_buffer import TableBuffer

NEVER = 0  # epochs count from 1
COUNTERS = (
    "epochs",
    "clean_epochs",
    "criterion_at",
    "solved_at",
    "probed_at",
    "probes",
    "diverged",
    "multiply_adds",
)

Rows = NDArray[np.int64]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]


class Services(NamedTuple):
    """What the rungs of one block share."""

    backend: Backend
    sampler: Sampler
    examiner: Any  # an `Examiner`, or for a task of rows a `Marker`
    scorer: Scorer | None
    proctor: Proctor
    journal: TableBuffer
    donor_grew: Callable[[Rows, Rows], Flags]


class Life(ABC):
    """Learners leave it as `finished`, or as `growing` to be given more slots."""

    def __init__(self, recipe: Recipe, services: Services) -> None:
        self.backend, self.sampler, self.examiner, self.scorer = services[:4]
        self.proctor, self.journal, self.donor_grew = services[4:]
        self.recipe, self.training = recipe, recipe.training
        self.finished: list[Population] = []
        self.growing: list[Population] = []

    @cached_property
    def examining(self) -> Engine:
        return self.backend.examining(self.recipe)

    @abstractmethod
    def epoch(self) -> None:
        """Move every live learner on."""

    @abstractmethod
    def near_cap(self) -> bool:
        """Whether `max_epochs` could make a difference to the next epoch."""

    @abstractmethod
    def state(self) -> Population:
        """Its arrays, and its own under `life/`. Given these, a new one goes on as this would."""

    def repack(self) -> None:  # noqa: B027
        """Drop the learners that have left, if that saves time."""

    def note(self, event: str, rows: Rows, trigger: str = "", units: int | None = None) -> None:
        if len(rows):
            stage = self.recipe.curriculum.names[self.arrays["curriculum/stage"][rows]]
            size = units or self.recipe.units(self.arrays, rows)
            self._write("events", rows, event=event, stage=stage, trigger=trigger, units=size)

    def _take(self, arrays: Population) -> None:
        self.arrays = {key: array for key, array in arrays.items() if not key.startswith("life/")}
        self.live = arrays.get("life/live", np.ones(count(arrays), bool))
        self.progress = group(arrays, "progress")
        self.age = self.progress["epochs"]

    def _mark(self, milestone: str, rows: Rows) -> None:
        if len(rows):
            self.progress[f"{milestone}_at"][rows] = self.age[rows]
            self.note(milestone, rows)
            self.proctor.note(self.recipe, self.arrays, rows, milestone)

    def _curve(self, rows: Rows, loss: NDArray[Any], accuracy: NDArray[Any]) -> None:
        units, passed = (
            self.recipe.units(self.arrays, rows),
            self.arrays["curriculum/position"][rows],
        )
        self._write("curves", rows, loss=loss, accuracy=accuracy, units=units, stages_passed=passed)

    def _finish(self, rows: Rows, loss: NDArray[Any]) -> None:
        """The last update comes after the last loss, so the weights are checked as well."""
        if len(rows):
            sound = np.isfinite(loss)
            for weight in group(self.arrays, "weights").values():
                sound &= np.isfinite(weight[rows]).reshape(len(rows), -1).all(1)
            diverged = rows[~sound]
            self.progress["diverged"][diverged], self.progress["solved_at"][diverged] = 1, NEVER
            self.note("diverged", diverged)
            self.proctor.note(self.recipe, self.arrays, rows, "end")
            self._leave(rows, self.finished)

    def _leave(self, rows: Rows, destination: list[Population]) -> None:
        destination.append(select(self.arrays, rows))
        self.live[rows] = False

    def _write(self, table: str, rows: Rows, **columns: object) -> None:
        whose = {"seed": self.arrays["seed"][rows], "epoch": self.age[rows]}
        self.journal.add(table, whose | columns)
