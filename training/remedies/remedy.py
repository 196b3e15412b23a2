"""What a remedy may add to plain training. The base class adds nothing.

Its arrays join the population: its numbers as `fixed/remedy/NAME`, a value for each weight as
`fixed/KIND/WEIGHT`, and a further run of the model as `state/TRACK/K`. So named, they grow.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn

from slotlab.engine.rule import Population, Steps, Tensors
from slotlab.tasks.sampler import Sample, Sampler

if TYPE_CHECKING:
    from slotlab.training.backends import Backend
    from slotlab.training.curriculum import Curriculum
    from slotlab.training.recipe import Recipe

BOUNDARIES, TASK = "stage boundaries", "the task"

Rows = NDArray[np.int64]
Shapes = dict[str, tuple[int, ...]]
Build = Callable[[], nn.Module]
Strength = Annotated[float, Field(ge=0, le=1e12, description="its weight beside the task's loss")]


class Term(NamedTuple):
    """The step's loss is a weighted mean, so a strong remedy is no higher learning rate."""

    tracks: Tensors  # their next state
    loss: Tensor
    weight: Tensor  # beside the task's loss, whose weight is 1


class Boundary(NamedTuple):
    """The learners that have just changed tasks, and the stage that each has left."""

    rows: Rows
    left: Rows
    sampler: Sampler
    backend: "Backend"


@dataclass(frozen=True)
class Remedy:
    """Train on the present task alone."""

    told: ClassVar[tuple[str, ...]] = ()

    @property
    def tracks(self) -> tuple[str, ...]:
        """Further runs of the model, each with its own state."""
        return ()

    @property
    def stored_cases(self) -> int:
        return 0

    def wrapper(
        self, curriculum: "Curriculum", model: nn.Module
    ) -> Callable[[Build], nn.Module] | None:
        """What makes the whole net out of the model, if it is more than that."""
        return None

    def equipment(self, recipe: "Recipe", models: Population) -> Population:
        """A newborn's arrays, of those that the rule reads."""
        return {}

    def begin(self, recipe: "Recipe", seeds: Rows) -> Population:
        """And of those that it does not."""
        return {}

    def case_shapes(self, recipe: "Recipe") -> Shapes:
        return {}

    def cases(self, recipe: "Recipe", arrays: Population, sample: Sample) -> Steps:
        """What goes to the rule beside these steps of the stream."""
        return {}

    def loss(
        self,
        recipe: "Recipe",
        weights: Tensors,
        fixed: Tensors,
        state: Tensors,
        case: Tensors,
        outputs: Tensor,
    ) -> Term:
        """A further term of the loss. It is asked for only if the remedy has `tracks`."""
        return Term({}, outputs.new_zeros(()), outputs.new_zeros(()))

    def restrained(
        self, recipe: "Recipe", name: str, weight: Tensor, gradient: Tensor, fixed: Tensors
    ) -> Tensor:
        """A weight's gradient, with that of any penalty."""
        return gradient

    def remembered(self, gradient: Tensor, change: Tensor, kept: Tensors) -> Tensors:
        """After an update, what it keeps among that weight's optimiser state."""
        return {}

    def consolidate(self, recipe: "Recipe", arrays: Population, boundary: Boundary) -> None:
        """It is called only if the remedy is `told` the boundaries."""
