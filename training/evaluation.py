"""Frozen weights on fresh streams. Each starts from the learner's initial state."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Cohort, Engine, Population, count, group, named, select
from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Purpose, Sampler, Stream
from slotlab.training.steps import Tally, cases, pieces

Table = dict[str, NDArray[Any]]

FIRST_LOOK = 256  # most probes that fail do so within this many steps


@dataclass(frozen=True)
class Test:
    scores: Table  # a row for each learner
    errors: Table  # a row for each learner and trial type


class Examiner:
    def __init__(self, machine: Machine, engine: Engine) -> None:
        self.machine, self.engine = machine, engine
        self.natural, self.balanced = Sampler(machine), Sampler(machine.balanced())
        self.majority = machine.majority_response()

    def probe(
        self, population: Population, rows: NDArray[np.int64], epoch: int, steps: int
    ) -> NDArray[np.int64]:
        """Those of `rows` that make no error on a stream balanced over the task's transitions."""
        cohort = self._frozen(population, rows)
        stream = Stream.start(population["seed"][rows], Purpose.PROBE, epoch)
        clean = np.ones(len(rows), bool)
        first = min(steps, FIRST_LOOK)
        for length in (first, *pieces(steps - first)):
            clean &= ~cohort.run(cases(self.balanced.draw(stream, length)))["error"].any(0)
            if not clean.any():
                break
        return rows[clean]

    def test(self, population: Population, steps: int) -> Test:
        """Score every learner on a stream from the training distribution."""
        learners, types = count(population), len(self.machine.trial_types)
        cohort = self._frozen(population, np.arange(learners))
        stream = Stream.start(population["seed"], Purpose.TEST)
        tally, counts = Tally.zeros(learners), np.zeros((3, learners * types), np.int64)
        for length in pieces(steps):
            sample = self.natural.draw(stream, length)
            records = cohort.run(cases(sample))
            tally.add(sample, records)
            cell, asked = np.arange(learners) * types + sample.trial_type, sample.response >= 0
            kinds = asked, records["error"] > 0, asked & (sample.response != self.majority)
            counts += [np.bincount(cell[kind], minlength=learners * types) for kind in kinds]
        loss, accuracy = tally.means()
        missed = counts[2].reshape(learners, types).sum(1)
        majority = 1 - missed / np.maximum(tally.asked, 1)
        return Test(
            {"test_loss": loss, "test_accuracy": accuracy, "majority_accuracy": majority},
            {
                "seed": np.repeat(population["seed"], types),
                "trial_type": np.tile(self.machine.trial_types, learners),
                **dict(zip(("trials", "errors", "majority_errors"), counts, strict=True)),
            },
        )

    def _frozen(self, population: Population, rows: NDArray[np.int64]) -> Cohort:
        kept = {key: a for key, a in population.items() if key.startswith(("weights/", "fixed/"))}
        return self.engine.load(
            select(kept | named("state", group(population, "initial_state")), rows)
        )
