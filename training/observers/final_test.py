"""Tests each finished learner with frozen weights: on a fresh stream, or on its test rows."""

from slotlab.engine.backend import Computation
from slotlab.engine.rule import Population
from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.sampler import Purpose
from slotlab.tasks.task import SequenceTask
from slotlab.training.evaluation.rows import RowEvaluator
from slotlab.training.evaluation.streams import stream_test
from slotlab.training.observer import Observer
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table
from slotlab.training.tables import ERRORS, HEADS


class StreamTest(Observer):
    tables = (ERRORS,)

    @classmethod
    def applies(cls, setup: Setup) -> bool:
        return isinstance(setup.task, SequenceTask)

    @classmethod
    def computations(cls, setup: Setup) -> list[Computation]:
        return [setup.evaluation]

    def finish(self, setup: Setup, population: Population) -> Table:
        test = stream_test(setup, self.backend, population, setup.training.test_steps, Purpose.TEST)
        self.buffer.add("errors", test.errors)
        return test.scores


class RowTest(Observer):
    tables = (ERRORS, HEADS)

    @classmethod
    def applies(cls, setup: Setup) -> bool:
        return isinstance(setup.task, RowTask)

    def finish(self, setup: Setup, population: Population) -> Table:
        scores, tables = RowEvaluator(setup, self.backend).final_test(population)
        for name, table in tables.items():
            self.buffer.add(name, table)
        return scores
