"""A model, a task and their settings: all that observers and remedies know of a condition."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.backend import Computation
from slotlab.engine.rule import Population, Rule, Tensors
from slotlab.tasks.machine import Machine
from slotlab.tasks.task import SequenceTask, Task, required
from slotlab.training.curriculum import Curriculum
from slotlab.training.encodings.encoding import Encoding
from slotlab.training.model.learner import Learner, frozen
from slotlab.training.settings import Analysis, RowTraining, Training
from slotlab.training.suites import Tests


@dataclass(frozen=True, eq=False, kw_only=True)
class Setup:
    """A condition's nets at one size. A `Trainer` is a set-up with a way to train it."""

    # Whether training takes all of a stage's cases at once, and so judges when they are learnt.
    full_batch: ClassVar[bool] = False

    learner: Learner
    encoding: Encoding
    curriculum: Curriculum
    training: Training
    row_training: RowTraining  # the further settings of `[training]` for a task of rows
    tests: Tests
    analysis: Analysis
    analysed: range  # the seeds that are analysed
    has_columns: bool = False  # whether a remedy gives the net a column for each task
    _computations: dict[Hashable, Computation] = field(default_factory=dict, init=False)

    @property
    def task(self) -> Task:
        """The study's own task, less whatever is withheld from training."""
        return self.curriculum.task

    @property
    def machine(self) -> Machine:
        """The task, for a feature that needs a state machine."""
        return required(Machine, self.task)

    @property
    def epoch_steps(self) -> int:
        return self.training.epoch_steps or self.task.epoch_steps

    @property
    def tracks(self) -> tuple[str, ...]:
        """The names of further runs of the model in training, each with its own state."""
        return ()

    @property
    def analyses_slots(self) -> bool:
        small = self.learner.units <= self.analysis.max_slots
        symbolic = isinstance(self.task, SequenceTask) and self.task.symbolic
        return self.learner.slots is not None and small and symbolic and not self.has_columns

    def is_analysed(self, seeds: NDArray[np.int64]) -> NDArray[np.bool_]:
        return (seeds >= self.analysed.start) & (seeds < self.analysed.stop)

    def population(self, seeds: Sequence[int]) -> Population:
        """Newborn learners: the arrays that a rule reads, each as `[learner, ...]`."""
        return self.encoding.equipped(self.learner.population(seeds))

    def units(self, arrays: Population, rows: Any = slice(None)) -> Any:
        """The learners' slots or hidden units: one number for all, or an array if they differ."""
        return self.learner.units

    def weights(self, arrays: Population) -> Any:
        """The learners' numbers of weights, as for `units`. Frozen columns count."""
        return self.learner.parameters if self.has_columns else self.learner.weights

    def resized(self, slots: int) -> Self:
        same = slots == self.learner.units
        return self if same else replace(self, learner=self.learner.resized(slots))

    def step(
        self,
        weights: Tensors,
        fixed: Tensors,
        state: Tensors,
        case: Tensors,
        training: bool = False,
    ) -> tuple[Tensors, Tensors]:
        """One learner's next state, and the step's `loss` and `error`."""
        x = self.encoding.inputs(case)
        state, outputs = self.learner.step(weights, fixed, state, x, training=training)
        return state, self.encoding.marks(outputs, fixed, case)

    @property
    def evaluation(self) -> Computation:
        """Runs `frozen` learners in evaluation mode, with no noise and no remedy."""
        rule = Rule(self.step, None, 1, self.encoding.shapes)
        return self.computation("evaluation", rule, self.frozen_example, self.encoding.minibatch)

    def frozen_example(self) -> Population:
        return frozen(self.encoding.equipped(self.learner.population([0])))

    def computation(
        self, name: Hashable, rule: Rule, example: Callable[[], Population], minibatch: int = 1
    ) -> Computation:
        """The rule with the shapes of an `example` learner, remembered under `name`.

        Asking again then traces nothing. A changed copy of the set-up remembers none of them.
        """
        if name not in self._computations:
            self._computations[name] = Computation.of(rule, example(), minibatch)
        return self._computations[name]
