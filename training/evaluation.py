"""Frozen weights on fresh streams. Each starts from the learner's initial state."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Engine, Population, count, group, named, select
from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Purpose, Sampler, Stream
from slotlab.training.journal import Table
from slotlab.training.steps import Tally, cases, pieces

FIRST_LOOK = 256  # most probes that fail do so within this many steps


@dataclass(frozen=True)
class Test:
    scores: Table  # a row for each learner
    errors: Table  # a row for each learner and trial type
    rates: Table  # each trial type's error rate; NaN if it never came
    metrics: Table  # the task's own, which are among the scores too


class Examiner:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.majority = machine, machine.majority_response()
        self.natural, self.balanced = Sampler(machine), Sampler(machine.balanced())
        self.held_out = Sampler(machine.for_test())

    def probe(
        self, engine: Engine, population: Population, rows: NDArray[np.int64], steps: int
    ) -> NDArray[np.int64]:
        """Those of `rows` that make no error on a stream balanced over the task's transitions."""
        cohort = engine.load(select(frozen(population), rows))
        seeds, epochs = population["seed"][rows], population["progress/epochs"][rows]
        stream = Stream.start(seeds, Purpose.PROBE, epochs)
        clean = np.ones(len(rows), bool)
        first = min(steps, FIRST_LOOK)
        for length in (first, *pieces(steps - first)):
            clean &= ~cohort.run(cases(self.balanced.draw(stream, length)))["error"].any(0)
            if not clean.any():
                break
        return rows[clean]

    def test(
        self, engine: Engine, population: Population, steps: int, purpose: Purpose = Purpose.TEST
    ) -> Test:
        """Score every learner. Only the final test meets whatever the task holds out."""
        names = self.machine.trial_types
        learners, types = count(population), len(names)
        cohort, stream = engine.load(frozen(population)), Stream.start(population["seed"], purpose)
        sampler = self.held_out if purpose == Purpose.TEST else self.natural
        tally, counts = Tally.zeros(learners), np.zeros((3, learners * types), np.int64)
        for length in pieces(steps):
            sample = sampler.draw(stream, length)
            records = cohort.run(cases(sample))
            tally.add(sample, records)
            cell, asked = np.arange(learners) * types + sample.trial_type, sample.response >= 0
            kinds = asked, records["error"] > 0, asked & (sample.response != self.majority)
            counts += [np.bincount(cell[kind], minlength=learners * types) for kind in kinds]
        loss, accuracy = tally.means()
        trials, errors, missed = (
            dict(zip(names, each.T, strict=True)) for each in counts.reshape(3, learners, types)
        )
        majority = 1 - sum(missed.values()) / np.maximum(tally.asked, 1)
        metrics = self.machine.metrics(errors, trials) if self.machine.metrics else {}
        return Test(
            {"test_loss": loss, "test_accuracy": accuracy, "majority_accuracy": majority} | metrics,
            {
                "seed": np.repeat(population["seed"], types),
                "trial_type": np.tile(names, learners),
                **dict(zip(("trials", "errors", "majority_errors"), counts, strict=True)),
            },
            {name: errors[name] / np.where(trials[name], trials[name], np.nan) for name in names},
            metrics,
        )


def frozen(population: Population) -> Population:
    """What it takes to run learners from their initial state."""
    kept = {key: a for key, a in population.items() if key.startswith(("weights/", "fixed/"))}
    return kept | named("state", group(population, "initial_state"))
