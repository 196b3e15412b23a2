"""The base of observers that test learners in batches."""

from typing import ClassVar

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population, count, group
from slotlab.training.model.learner import snapshot
from slotlab.training.observer import Observer
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import TableBuffer, joined
from slotlab.training.types import Rows


class DeferredObserver(Observer):
    """Learners fall due a few at a time, so their weights are set aside and tested in `flush`."""

    checkpoint_group: ClassVar[str]  # holds the learners that are waiting

    def __init__(self, setup: Setup, backend: Backend, buffer: TableBuffer, seeds: Rows) -> None:
        super().__init__(setup, backend, buffer, seeds)
        self.waiting, self.waiting_count = list[Population](), 0

    def set_aside(self, arrays: Population, rows: Rows, columns: Population) -> None:
        self.waiting.append(snapshot(arrays, rows) | columns)
        self.waiting_count += len(rows)

    def take_waiting(self) -> Population:
        learners, self.waiting, self.waiting_count = joined(self.waiting), [], 0
        return learners

    def state(self) -> dict[str, Population]:
        return {self.checkpoint_group: joined(self.waiting)} if self.waiting else {}

    def restore(self, saved: Population) -> None:
        if learners := group(saved, self.checkpoint_group):
            self.waiting, self.waiting_count = [learners], count(learners)
