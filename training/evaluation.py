"""Frozen weights on fresh streams. Each starts from the learner's initial state."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slotlab.engine.rule import Engine, Population, count, select
from slotlab.tasks.data.splits import TEST
from slotlab.tasks.machine import Machine
from slotlab.tasks.recorded.recording import scored_steps
from slotlab.tasks.sampler import Purpose, Sample, Stream
from slotlab.tasks.samplers import placed, sampler_of
from slotlab.training.backends import Backend
from slotlab.training.divergence import divergence
from slotlab.training.learner import frozen
from slotlab.training.pieces import pieces, vectors
from slotlab.training.recipe import Recipe
from slotlab.training.steps import Tally, count_by_type
from slotlab.training.table_buffer import Table

FIRST_LOOK = 256  # most probes that fail do so within this many steps


@dataclass(frozen=True)
class Test:
    scores: Table  # a row for each learner
    errors: Table  # a row for each learner and trial type
    rates: Table  # each trial type's error rate; NaN if it never came
    metrics: Table  # the task's own, which are among the scores too
    heads: Table = field(default_factory=dict)  # a row for each learner and head, if it has several


class Paper:
    """What a task asks of a learner: every case, if it has a quiz, and otherwise a sample."""

    def __init__(self, recipe: Recipe, machine: Machine) -> None:
        self.machine, self._encoding = machine, recipe.encoding
        if quiz := machine.truth_table:
            symbols, self.cases = quiz.script(quiz.passes(recipe.learner.state_size > 0))
            path = machine.walk(symbols)
            self.script: tuple[NDArray[Any], ...] = (
                symbols,
                machine.response[path],
                machine.trial_type[path],
                machine.tasks_at(path),
            )
        else:
            self._sampler = sampler_of(machine)

    def samples(
        self,
        seeds: NDArray[np.int64],
        purpose: Purpose,
        occasion: ArrayLike,
        steps: int,
        hold: Callable[[Any], Any] = np.asarray,
    ) -> Iterator[Sample]:
        """In pieces, of which the first is short. A quiz has its own length, as test rows do.

        An engine's `hold` has them drawn where that engine works.
        """
        if self.machine.lesson:
            yield from self._sampler.every(seeds, TEST, FIRST_LOOK)
            return
        steps = len(self.cases) if self.machine.truth_table else steps
        stream, first, done = Stream.start(seeds, purpose, occasion), min(steps, FIRST_LOOK), 0
        if not self.machine.truth_table:
            stream = placed(stream, self._sampler, hold)
        for length in (first, *pieces(steps - first)):
            if self.machine.truth_table:
                sample = Sample.empty(length, len(seeds))
                for own, script in zip(sample, self.script, strict=True):
                    np.asarray(own)[:] = script[done : done + length, None]
            else:
                sample = self._sampler.draw(stream, length)
            done += length
            yield sample

    def answers(self, engine: Engine, population: Population) -> Table | None:
        """A row for each learner and case, if the task is one truth table."""
        quiz, seeds = self.machine.truth_table, population["seed"]
        if not quiz or len(quiz.sections) > 1:
            return None
        cohort, samples = engine.load(frozen(population)), self.samples(seeds, Purpose.SCORE, 0, 0)
        errors = np.concatenate([cohort.run(self._encoding.cases(s))["error"] for s in samples])
        response = self.script[1]
        asked: NDArray[Any] = np.flatnonzero(response >= 0)
        asked = asked[np.argsort(self.cases[asked], kind="stable")].reshape(len(quiz.names), -1)
        columns: dict[str, Any] = {
            "seed": seeds[:, None],
            "case": quiz.names,
            "target": response[asked[:, 0]] if self.machine.targets is None else 0,
            "accuracy": 1 - errors[asked].sum(1, float).T / asked.shape[1],
        }
        return dict(
            zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True)
        )


class Examiner:
    def __init__(self, recipe: Recipe, backend: Backend) -> None:
        self.backend = backend
        self.machine, self.cases = (machine := recipe.machine), recipe.encoding.cases
        self.majority, self.natural = np.int64(machine.majority_response()), sampler_of(machine)
        self.held_out = (
            self.natural if (test := machine.for_test()) is machine else sampler_of(test)
        )
        self.balanced = Paper(recipe, machine if machine.truth_table else machine.balanced())

    def probe(
        self, engine: Engine, population: Population, rows: NDArray[np.int64], steps: int
    ) -> NDArray[np.int64]:
        """Those of `rows` that make no error on a stream balanced over the task's transitions."""
        learners = select(frozen(population) | {"seed": population["seed"]}, rows)
        return rows[self.passes(engine, learners, population["progress/epochs"][rows], steps)]

    def passes(
        self, engine: Engine, learners: Population, epochs: NDArray[np.int64], steps: int
    ) -> NDArray[np.bool_]:
        """The outcome for each `frozen` learner. Its stream depends on its seed and `epochs`."""
        cohort, seeds = engine.load(learners), learners["seed"]
        loaded, clean = np.arange(len(seeds)), np.ones(len(seeds), bool)
        for sample in self.balanced.samples(seeds, Purpose.PROBE, epochs, steps, engine.hold):
            if vectors(np.count_nonzero(clean)) < vectors(len(loaded)):
                cohort = cohort.kept(clean[loaded])
                loaded = np.flatnonzero(clean)
            if len(loaded) < len(seeds):
                sample = Sample._make(np.take(part, loaded, 1) for part in sample)
            clean[loaded] &= ~cohort.run(self.cases(sample))["error"].any(0)
            if not clean.any():
                break
        return clean

    def final_test(self, recipe: Recipe, population: Population) -> Test:
        return self.test(recipe, population, recipe.training.test_steps, Purpose.TEST)

    def test(self, recipe: Recipe, population: Population, steps: int, purpose: Purpose) -> Test:
        """Score every learner. Only the final test meets whatever the task holds out."""
        engine = self.backend.examining(recipe)
        names = self.machine.trial_types
        learners, types = count(population), len(names)
        sampler = self.held_out if purpose == Purpose.TEST else self.natural
        stream = placed(Stream.start(population["seed"], purpose), sampler, engine.hold)
        cohort, totals = engine.load(frozen(population)), np.zeros((3, learners), like=stream.state)
        counts = np.zeros((3, learners, types), np.int64, like=stream.state)
        for length in pieces(steps, learners=learners):
            sample = sampler.draw(stream, length)
            records = cohort.run(self.cases(sample))
            Tally(*totals).add(scored := scored_steps(self.machine, sample), records)
            responses = sample.response, scored.response
            count_by_type(counts, self.majority, sample.trial_type, *responses, records["error"])
        tally, counts = Tally(*totals.copy()), counts.copy()
        loss, accuracy = tally.means()
        trials, errors, missed = (dict(zip(names, each.T, strict=True)) for each in counts)
        majority = 1 - sum(missed.values()) / np.maximum(tally.asked, 1)
        metrics = self.machine.metrics(errors, trials) if self.machine.metrics else {}
        if self.machine.predicts:
            metrics["divergence"] = divergence(recipe, self.backend, population, steps, purpose)
        return Test(
            {"test_loss": loss, "test_accuracy": accuracy, "majority_accuracy": majority} | metrics,
            {
                "seed": np.repeat(population["seed"], types),
                "trial_type": np.tile(names, learners),
                **dict(
                    zip(("trials", "errors", "majority_errors"), counts.reshape(3, -1), strict=True)
                ),
            },
            {name: errors[name] / np.where(trials[name], trials[name], np.nan) for name in names},
            metrics,
        )
