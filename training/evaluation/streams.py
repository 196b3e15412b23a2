"""Probes and tests on fresh streams. Each starts from the learner's initial state."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population, count, vectors
from slotlab.tasks.pieces import pieces
from slotlab.tasks.sampler import Purpose, Sample, Sampler, Stream
from slotlab.tasks.task import EvaluationSet, SequenceTask, required, sampler_of
from slotlab.training.evaluation.divergence import divergence
from slotlab.training.model.learner import frozen, snapshot
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table
from slotlab.training.types import Rows


class Prober:
    """A probe is a stream balanced over the task's transitions, and one error fails it."""

    def __init__(self, setup: Setup, backend: Backend) -> None:
        self._setup, self.backend = setup, backend

    @cached_property
    def cases(self) -> EvaluationSet:
        return self._setup.task.for_probe().evaluation_set(self._setup.learner.state_size > 0)

    def passing(self, setup: Setup, population: Population, rows: Rows) -> Rows:
        """Probes these rows of the population, and gives the ones that pass."""
        learners = snapshot(population, rows)
        return rows[self.passes(setup, learners, learners["epoch"])]

    def passes(self, setup: Setup, learners: Population, ages: Rows) -> NDArray[np.bool_]:
        """Whether each `frozen` learner passes. Its stream depends on its seed and its age."""
        engine, steps = self.backend.engine(setup.evaluation), setup.training.probe_steps
        cohort, seeds = engine.load(learners), learners["seed"]
        loaded, clean = np.arange(len(seeds)), np.ones(len(seeds), bool)
        for sample in self.cases.samples(seeds, Purpose.PROBE, ages, steps, engine.hold):
            if vectors(np.count_nonzero(clean)) < vectors(len(loaded)):
                cohort = cohort.kept(clean[loaded])
                loaded = np.flatnonzero(clean)
            if len(loaded) < len(seeds):
                sample = Sample._make(np.take(part, loaded, 1) for part in sample)
            clean[loaded] &= ~cohort.run(setup.encoding.cases(sample))["error"].any(0)
            if not clean.any():
                break
        return clean


class Test(NamedTuple):
    scores: Table  # a row for each learner
    errors: Table  # a row for each learner and trial type
    rates: Table  # each trial type's error rate; NaN if it never came
    metrics: Table  # the task's own measures, which are among the scores too


def stream_test(
    setup: Setup, backend: Backend, population: Population, steps: int, purpose: Purpose
) -> Test:
    """Scores every learner. Only `Purpose.TEST` meets the cases that the task holds out."""
    from slotlab.training.tally import Tally, count_by_type  # numba is slow to import

    task, engine = required(SequenceTask, setup.task), backend.engine(setup.evaluation)
    sampler, commonest = _sampler_and_majority(task, purpose == Purpose.TEST)
    names, learners, types = task.trial_types, count(population), len(task.trial_types)
    stream = sampler.placed(Stream.start(population["seed"], purpose), engine.hold)
    cohort, totals = engine.load(frozen(population)), np.zeros((3, learners), like=stream.state)
    counts = np.zeros((3, learners, types), np.int64, like=stream.state)
    for length in pieces(steps, learners=learners):
        sample = sampler.draw(stream, length)
        records = cohort.run(setup.encoding.cases(sample))
        Tally(*totals).add(scored := task.scored(sample), records)
        responses = sample.response, scored.response
        count_by_type(counts, commonest, sample.trial_type, *responses, records["error"])
    tally, counts = Tally(*totals.copy()), counts.copy()
    loss, accuracy = tally.means()
    trials, errors, missed = (dict(zip(names, each.T, strict=True)) for each in counts)
    majority = 1 - sum(missed.values()) / np.maximum(tally.asked, 1)
    metrics = task.metrics(errors, trials) if task.metrics else {}
    if task.predicts:
        metrics["divergence"] = divergence(setup, backend, population, steps, purpose)
    columns = zip(("trials", "errors", "majority_errors"), counts.reshape(3, -1), strict=True)
    whose = {"seed": np.repeat(population["seed"], types), "trial_type": np.tile(names, learners)}
    return Test(
        {"test_loss": loss, "test_accuracy": accuracy, "majority_accuracy": majority} | metrics,
        whose | dict(columns),
        {name: errors[name] / np.where(trials[name], trials[name], np.nan) for name in names},
        metrics,
    )


@lru_cache(maxsize=2)
def _sampler_and_majority(task: SequenceTask, held_out: bool) -> tuple[Sampler, np.int64]:
    """Cached, since both are slow to make for a large machine and tracking may test every epoch."""
    return sampler_of(task.for_test() if held_out else task), np.int64(task.majority_response())
