"""The trainers of fixed nets on rows: gradient descent with early stopping, and random search."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population
from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.task import required
from slotlab.training.loop import Context, Loop
from slotlab.training.optimizers import random_search
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table
from slotlab.training.trainer import Choice, Footprint, Options
from slotlab.training.trainers.gradient.trainer import GradientTrainer
from slotlab.training.trainers.rows.landscape import MOST_NETS, loss_slice, sharing


@dataclass(frozen=True, eq=False, kw_only=True)
class EarlyStopping(GradientTrainer):
    default_epochs = 200

    @classmethod
    def suits(cls, choice: Choice) -> bool:
        return choice.rows

    @classmethod
    def fields_from(cls, setup: Setup, options: Options) -> dict[str, Any]:
        by_head = setup.row_training.by_head(required(RowTask, setup.task).data)
        settings = by_head | dict(options.optimizer_settings)
        return super().fields_from(setup, options) | {"settings": settings}

    def start(self, population: Population, context: Context) -> Loop:
        from slotlab.training.trainers.rows.loops import EarlyStoppingLoop  # it loads the compilers

        return EarlyStoppingLoop(self, population, context)

    def footprint(self) -> Footprint:
        """Torch takes a batch's rows together, and so keeps no gradient for each of them."""
        usual, width = super().footprint(), self.learner.units + self.task.outputs
        return usual._replace(window=8 * usual.weights + 4 * self.training.window * width)

    def examples(self, backend: Backend, learner: Population) -> dict[str, Table]:
        return {"slices": loss_slice(self, backend, learner)}

    def summaries(self, first: Callable[[int], Population]) -> dict[str, Table]:
        return {"sharing": sharing(self, first(MOST_NETS))}


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomSearch(EarlyStopping):
    description = "random-search"
    refuses = {  # noqa: RUF012
        "a sequence task": "needs a task of rows, such as table",
        "stages": "cannot go with stages",
        "remedy": "cannot go with a remedy",
    }
    optimizers = {"random-search": random_search}  # noqa: RUF012

    @classmethod
    def suits(cls, choice: Choice) -> bool:
        return choice.optimizer in cls.optimizers

    def start(self, population: Population, context: Context) -> Loop:
        from slotlab.training.trainers.rows.loops import RandomSearchLoop  # it loads the compilers

        return RandomSearchLoop(self, population, context)
