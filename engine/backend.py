"""The `Backend` interface, which turns a rule into an engine that runs it for a population."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from slotlab.engine.lanes.digest import rule_digest
from slotlab.engine.minibatch import minibatched
from slotlab.engine.rule import Engine, Population, Rule, shapes_of

if TYPE_CHECKING:  # it would load the compiler
    from slotlab.engine.cuda.devices import Device


@dataclass(frozen=True, eq=False)
class Computation:
    """A rule, with the shapes of the learners' arrays that it runs on."""

    rule: Rule
    shapes: dict[str, tuple[int, ...]]  # of one learner's arrays
    minibatch: int = 1  # independent cases that a compiled step may take at once

    @staticmethod
    def of(rule: Rule, example: Population, minibatch: int = 1) -> "Computation":
        return Computation(rule, shapes_of(example), minibatch)

    @cached_property
    def compiled_rule(self) -> Rule:
        return minibatched(self.rule, self.minibatch) if self.minibatch > 1 else self.rule

    @cached_property
    def digest(self) -> str:
        """Equal for computations that one kernel can serve. Raises `Unsupported` if none can."""
        return rule_digest(self.compiled_rule, self.shapes)


class Backend(ABC):
    """Its members are in `engine/backends.py`.

    >>> engine = LanesBackend().engine(Computation.of(rule, population))
    >>> records = engine.load(population).train(cases)
    """

    name: ClassVar[str]  # as the results' `engine` column gives it
    compiles: ClassVar[bool]  # false if it runs torch's own operations
    queues_work: ClassVar[bool] = False  # whether a call returns before the device has done it

    lacking: str | None = None  # the operation that ruled a faster back end out, if one did

    @abstractmethod
    def engine(self, computation: Computation) -> Engine:
        """An engine for the rule. Whatever it compiles is cached under the computation's digest."""

    @abstractmethod
    def on(self, device: "Device") -> "Backend":
        """The same kind of back end, on a GPU."""

    def prepare(self, computation: Computation) -> None:  # noqa: B027
        """Does the part of the work that a pickled back end can carry to the workers."""

    def serving(self, learners: int) -> "Backend":
        """The back end for about so many learners at once. That changes its speed, and no bit."""
        return self
