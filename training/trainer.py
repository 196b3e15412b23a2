"""The `Trainer` interface. Its members are in `training/trainers/`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel
from torch import nn

from slotlab.engine.backend import Backend, Computation
from slotlab.engine.rule import Population
from slotlab.tasks.task import SequenceTask, Task
from slotlab.training.curriculum import Curriculum
from slotlab.training.evaluation.surfaces import surfaces
from slotlab.training.evaluation.traces import trace
from slotlab.training.growth.allocation import Growth
from slotlab.training.loop import Context, Loop
from slotlab.training.remedies.remedy import TASK, Remedy
from slotlab.training.settings import Heads, Training
from slotlab.training.setup import Setup
from slotlab.training.suites import Tests
from slotlab.training.table_buffer import Table


class Choice(NamedTuple):
    """The settings that decide a condition's trainer."""

    model: object  # the class of a built-in model
    optimizer: str
    rows: bool  # whether the task is rows of data


class Options(NamedTuple):
    """A condition's settings that are not in its `Setup`. Each trainer takes what it uses."""

    optimizer: Any  # as `training/optimizers` describes
    optimizer_settings: Mapping[str, float]
    model: Mapping[str, Any]  # the values of the trainer's `ModelSettings`
    growth: Growth | None
    remedy: Remedy


class Footprint(NamedTuple):
    """The size and cost of one learner at its largest, for sizing blocks and for `--dry-run`."""

    weights: int
    held: int  # further numbers, such as a rehearsal buffer or a cascade's cached values
    window: int  # numbers that the torch back end keeps of a window
    epoch_steps: int
    curve_rows: int  # at most
    stops_early: bool  # whether blocks thin out as their learners are solved
    probe_every: float  # fewest epochs between probes
    slowdown: float = 1  # the cost of a late epoch, as a multiple of an early one's


@dataclass(frozen=True, eq=False, kw_only=True)
class Trainer(Setup, ABC):
    """A way to train. A member must supply `suits` and `start`; the rest are defaults."""

    description: ClassVar[str]  # begins a message, as in "a cascade"
    # Why it cannot go with a feature. `studies/config/features.py` has the features' names.
    # By default it refuses all those that a training loop must implement.
    refuses: ClassVar[Mapping[str, str]] = {
        feature: f"takes no {feature}"
        for feature in (
            *("growth.rule", "remedy", "stages", "[withhold]", "task.memory_span"),
            "training.criterion_streak",
        )
    }
    optimizers: ClassVar[Mapping[str, Any]] = {}  # that it adds to `training.optimizer`, by name
    ModelSettings: ClassVar[type[BaseModel]] = Heads  # that it adds to `[model]`
    # The settings of `[training]` that it takes, or None for all. With "optimizer" come that
    # optimiser's own. By default they are those that the task and the observers implement.
    training_keys: ClassVar[tuple[str, ...] | None] = (
        *("optimizer", "loss", "engine", "epoch_steps", "max_epochs", "test_steps"),
        *("criterion_epochs", "stop_when_solved", "after_solved"),
        *("probe_when", "probe_every", "probe_after_solved", "probe_steps"),
    )
    default_epochs: ClassVar[int] = Training.model_fields["max_epochs"].default

    @classmethod
    @abstractmethod
    def suits(cls, choice: Choice) -> bool:
        """Whether a condition is this trainer's. The first in the registry that suits is used."""

    @abstractmethod
    def start(self, population: Population, context: Context) -> Loop:
        """The loop for these learners: `newborn` ones, or the `state` of an earlier loop."""

    @classmethod
    def of(cls, setup: Setup, options: Options) -> Self:
        given = {field.name: getattr(setup, field.name) for field in fields(Setup) if field.init}
        return cls(**given, **cls.fields_from(setup, options))

    @classmethod
    def fields_from(cls, setup: Setup, options: Options) -> dict[str, Any]:
        """The values of the fields that this trainer adds to `Setup`."""
        return {}

    @classmethod
    def resolved(
        cls, tables: Mapping[str, Any], written: Mapping[str, Any], curriculum: Curriculum
    ) -> dict[str, Any]:
        """Any of a condition's resolved tables that this trainer changes, by name.

        `written` has the tables before their defaults were filled in. A ValueError refuses them.
        """
        return {}

    @property
    def learning(self) -> Computation:
        """The rule that does the training, and so decides the back end."""
        return self.evaluation

    @property
    def told(self) -> list[str]:
        """What the learners know besides their cases and the right answers."""
        return [TASK] if self.encoding.heads > 1 else []

    @property
    def stored_cases(self) -> int:
        return 0

    def check(self) -> None:
        """Tries whatever could fail later in training. A ValueError refuses the model."""

    def newborn(self, seeds: Sequence[int]) -> Population:
        """The `population`, with any further arrays that training keeps for each learner."""
        return self.population(seeds)

    def carried_over(self, population: Population) -> Population:
        """Trained learners, made ready to go on to this trainer's task."""
        return population

    def donor(self) -> "tuple[Trainer, int] | None":
        """Under yoked growth: the donors' trainer, and what their seeds add to the learners'."""
        return None

    def largest(self) -> Self:
        """The trainer at the greatest size that its nets can reach."""
        return self

    def at_size_of(self, learners: Population) -> Self:
        """The trainer at the size that these learners have grown to."""
        return self

    def with_training(self, **changes: Any) -> Self:
        return replace(self, training=self.training.model_copy(update=changes))

    def until_solved(self, task: Task) -> Self:
        """The trainer for a further block, of which only the times matter, so it tests little."""
        plain = self.with_training(stop_when_solved=True, after_solved=0, test_steps=1)
        return replace(plain, tests=Tests(task), analysed=range(0))

    def epoch_steps_on(self, task: Task) -> int:
        """The length of an epoch in a relearning test on this task."""
        return self.epoch_steps

    def footprint(self) -> Footprint:
        training, weights = self.training, self.largest().learner.parameters
        rows = 25 + round(45 * math.log10(max(training.max_epochs / 25, 1)))
        rows = training.max_epochs // training.log_every + 1 if training.log_every else rows
        return Footprint(
            weights,
            self.encoding.held(self.learner, training.window),
            weights * training.window * (1 + len(self.tracks)),
            self.epoch_steps,
            min(rows, training.max_epochs),
            training.stop_when_solved and not self.task.training_rows,
            training.probe_every,
        )

    def module(self, learners: Population, row: int = 0) -> nn.Module:
        """One learner as a plain module, which takes the task's own inputs."""
        return self.encoding.exported(self.learner.module(learners, row), learners, row)

    def examples(self, backend: Backend, learner: Population) -> dict[str, Table]:
        """The tables that show one typical learner in the report, by name."""
        if not isinstance(self.task, SequenceTask):
            return {}
        traces = trace(self.learner.module(learner, 0), self)
        return {"traces": traces, "surfaces": surfaces(self, self.history(learner))}

    def history(self, learner: Population) -> Iterator[tuple[int, nn.Module]]:
        """A learner's size and module at each of the sizes that are worth drawing."""
        yield self.learner.units, self.learner.module(learner, 0)

    def summaries(self, first: Callable[[int], Population]) -> dict[str, Table]:
        """Tables about a whole condition. `first` loads so many of its finished learners."""
        return {}
