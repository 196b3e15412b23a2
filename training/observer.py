"""The `Observer` interface. Its members are in `training/observers/`."""

from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar, NamedTuple

from slotlab.engine.backend import Backend, Computation
from slotlab.engine.rule import Population
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table, TableBuffer
from slotlab.training.tables.schema import TableSpec
from slotlab.training.types import Flags, Floats, Rows

NEVER = 0  # in place of an epoch, since those count from 1

Probe = Callable[[Population, Rows], Flags]  # from frozen learners and their ages to who passes
Forecast = Callable[[Iterable[Floats]], Iterator[Rows]]  # from coming errors to who will be probed


class Epoch(NamedTuple):
    """An epoch that has just been trained. Each array has an entry for every learner."""

    live: Flags  # those whose weights are ready to be tested
    errors: Floats
    clean: Flags  # whether it counts towards a run of epochs with no error
    length: Rows | int = 1  # in epochs, for a trainer that shows several at once
    # Set on a device that trains ahead: probes these rows, with those of the coming epochs.
    probe_ahead: Callable[[Rows, Probe, Forecast], Rows] | None = None


class Observer:
    """Watches one block of learners, and writes tables. Each method does nothing by default.

    An observer keeps what it knows of each learner as arrays in the population, so checkpoints,
    growth and repacking need no code for it. It changes only those arrays and a learner's progress.
    Each method gets the `Setup` at the learners' present size, and `rows` index their arrays.
    """

    tables: ClassVar[tuple[TableSpec, ...]] = ()  # that it writes, besides columns of the results

    def __init__(self, setup: Setup, backend: Backend, buffer: TableBuffer, seeds: Rows) -> None:
        self.backend, self.buffer = backend, buffer

    @classmethod
    def applies(cls, setup: Setup) -> bool:
        return True

    @classmethod
    def computations(cls, setup: Setup) -> list[Computation]:
        """The rules that it will run, so that the driver can lower them once for all workers."""
        return []

    def begin(self, setup: Setup, population: Population) -> Population:
        """Its arrays, for learners that are about to start training."""
        return {}

    def after_epoch(
        self, setup: Setup, arrays: Population, epoch: Epoch, mark: Callable[[str, Rows], None]
    ) -> Flags | None:
        """The result may flag learners to stop. `mark` logs an event, such as "solved"."""
        return None

    def at_event(self, setup: Setup, arrays: Population, event: str, rows: Rows) -> None:
        """These learners have reached "criterion", "solved", "stage learnt" or their "end"."""

    def after_stage(self, setup: Setup, arrays: Population, rows: Rows, stages: Rows) -> None:
        """These learners have just left these stages."""

    def flush(self, setup: Setup) -> None:
        """Does any work that it has put off. No learner of this size is left training."""

    def finish(self, setup: Setup, population: Population) -> Table:
        """Writes its tables for finished learners, and gives its columns of their results."""
        return {}

    def state(self) -> dict[str, Population]:
        """Any arrays outside the population, for a checkpoint. Each part has a `seed` array."""
        return {}

    def restore(self, saved: Population) -> None:
        """Takes up a checkpoint, in which each part of `state` is a group."""
