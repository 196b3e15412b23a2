"""What a remedy may add to plain training. The base class adds nothing.

Its arrays join the population: its numbers as `fixed/remedy/NAME`, a value for each weight as
`fixed/KIND/WEIGHT`, and a further run of the model as `state/TRACK/K`.
Growth enlarges any array that is named in this way.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field
from torch import Tensor, nn

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population, Steps, Tensors
from slotlab.tasks.sampler import Sample, Sampler
from slotlab.training.curriculum import Curriculum
from slotlab.training.setup import Setup
from slotlab.training.types import Rows, Shapes

BOUNDARIES, TASK = "stage boundaries", "the task"

ONE_HEAD = {"extra targets": "is for one head, so it cannot go with extra targets"}
Build = Callable[[], nn.Module]
Strength = Annotated[float, Field(ge=0, le=1e12, description="its weight beside the task's loss")]


class Step(NamedTuple):
    """One learner's training step: a rule's arguments, and the model's outputs on the case."""

    weights: Tensors
    fixed: Tensors
    state: Tensors  # before the step
    case: Tensors
    outputs: Tensor


class Term(NamedTuple):
    """A further loss. It is averaged with the task's, so its weight raises no learning rate."""

    tracks: Tensors  # their next state
    loss: Tensor
    weight: Tensor  # beside the task's loss, whose weight is 1


class Boundary(NamedTuple):
    """The learners that have just changed tasks, and the stage that each has left."""

    rows: Rows
    left: Rows
    sampler: Sampler
    backend: Backend
    restart: Callable[[Rows], None]  # gives them a fresh optimiser, and each slot its full rate


@dataclass(frozen=True)
class Remedy:
    """Train on the present task alone."""

    description: ClassVar[str] = "this remedy"
    refuses: ClassVar[Mapping[str, str]] = {}  # as for a `Trainer`
    told: ClassVar[tuple[str, ...]] = ()

    @property
    def tracks(self) -> tuple[str, ...]:
        """Further runs of the model, each with its own state."""
        return ()

    @property
    def stored_cases(self) -> int:
        return 0

    def wrapper(
        self, curriculum: Curriculum, model: nn.Module
    ) -> Callable[[Build], nn.Module] | None:
        """A function that builds the whole net around the model, if the remedy needs one."""
        return None

    def rule_arrays(self, setup: Setup, models: Population) -> Population:
        """The remedy's arrays that the rule reads, for newborn learners."""
        return {}

    def begin(self, setup: Setup, seeds: Rows) -> Population:
        """The remedy's other arrays, such as a buffer, for newborn learners."""
        return {}

    def case_shapes(self, setup: Setup) -> Shapes:
        return {}

    def cases(self, setup: Setup, arrays: Population, sample: Sample) -> Steps:
        """Further arrays of the rule's cases, for these steps of the stream."""
        return {}

    def loss(self, setup: Setup, step: Step) -> Term:
        """A further term of the loss. It is asked for only if the remedy has `tracks`."""
        return Term({}, step.outputs.new_zeros(()), step.outputs.new_zeros(()))

    def penalised(
        self, setup: Setup, name: str, weight: Tensor, gradient: Tensor, fixed: Tensors
    ) -> Tensor:
        """A weight's gradient, with that of any penalty."""
        return gradient

    def after_update(self, gradient: Tensor, change: Tensor, kept: Tensors) -> Tensors:
        """Any tensors to keep in a weight's optimiser state, given its gradient and change."""
        return {}

    def consolidate(self, setup: Setup, arrays: Population, boundary: Boundary) -> None:
        """Called when learners change tasks, if the remedy is `told` the boundaries."""
