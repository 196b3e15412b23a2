"""Frozen weights on fresh streams. Each starts from the learner's initial state."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slotlab.engine.rule import Engine, Population, count, select
from slotlab.tasks.data.lesson import TEST
from slotlab.tasks.machine import Machine
from slotlab.tasks.recording import scored_steps
from slotlab.tasks.sampler import Purpose, Sample, Stream
from slotlab.tasks.samplers import sampler_of
from slotlab.training.backends import Backend
from slotlab.training.divergence import divergence
from slotlab.training.journal import Table
from slotlab.training.learner import frozen
from slotlab.training.pieces import pieces, vectors
from slotlab.training.recipe import Recipe
from slotlab.training.steps import Tally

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
        if quiz := machine.quiz:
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
        self, seeds: NDArray[np.int64], purpose: Purpose, occasion: ArrayLike, steps: int
    ) -> Iterator[Sample]:
        """In pieces, of which the first is short. A quiz has its own length, as test rows do."""
        if self.machine.lesson:
            yield from self._sampler.every(seeds, TEST, FIRST_LOOK)
            return
        steps = len(self.cases) if self.machine.quiz else steps
        stream, first, done = Stream.start(seeds, purpose, occasion), min(steps, FIRST_LOOK), 0
        for length in (first, *pieces(steps - first)):
            if self.machine.quiz:
                sample = Sample.empty(length, len(seeds))
                for own, script in zip(sample, self.script, strict=True):
                    np.asarray(own)[:] = script[done : done + length, None]
            else:
                sample = self._sampler.draw(stream, length)
            done += length
            yield sample

    def answers(self, engine: Engine, population: Population) -> Table | None:
        """A row for each learner and case, if the task is one truth table."""
        quiz, seeds = self.machine.quiz, population["seed"]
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
        self.majority, self.natural = machine.majority_response(), sampler_of(machine)
        self.held_out = (
            self.natural if (test := machine.for_test()) is machine else sampler_of(test)
        )
        self.balanced = Paper(recipe, machine if machine.quiz else machine.balanced())

    def probe(
        self, engine: Engine, population: Population, rows: NDArray[np.int64], steps: int
    ) -> NDArray[np.int64]:
        """Those of `rows` that make no error on a stream balanced over the task's transitions."""
        cohort = engine.load(select(frozen(population), rows))
        seeds, epochs = population["seed"][rows], population["progress/epochs"][rows]
        loaded, clean = np.arange(len(rows)), np.ones(len(rows), bool)
        for sample in self.balanced.samples(seeds, Purpose.PROBE, epochs, steps):
            if vectors(np.count_nonzero(clean)) < vectors(len(loaded)):
                cohort = engine.load(select(cohort.arrays, clean[loaded]))
                loaded = np.flatnonzero(clean)
            own = Sample._make(np.take(part, loaded, 1) for part in sample)
            clean[loaded] &= ~cohort.run(self.cases(own))["error"].any(0)
            if not clean.any():
                break
        return rows[clean]

    def final_test(self, recipe: Recipe, population: Population) -> Test:
        return self.test(recipe, population, recipe.training.test_steps, Purpose.TEST)

    def test(self, recipe: Recipe, population: Population, steps: int, purpose: Purpose) -> Test:
        """Score every learner. Only the final test meets whatever the task holds out."""
        engine = self.backend.examining(recipe)
        names = self.machine.trial_types
        learners, types = count(population), len(names)
        cohort, stream = engine.load(frozen(population)), Stream.start(population["seed"], purpose)
        sampler = self.held_out if purpose == Purpose.TEST else self.natural
        tally, counts = Tally.zeros(learners), np.zeros((3, learners * types), np.int64)
        for length in pieces(steps, learners=learners):
            sample = sampler.draw(stream, length)
            records = cohort.run(self.cases(sample))
            tally.add(scored := scored_steps(self.machine, sample), records)
            cell, asked = np.arange(learners) * types + sample.trial_type, sample.response >= 0
            not_majority = (scored.response >= 0) & (sample.response != self.majority)
            kinds = asked, records["error"] > 0, not_majority
            counts += [np.bincount(cell[kind], minlength=learners * types) for kind in kinds]
        loss, accuracy = tally.means()
        trials, errors, missed = (
            dict(zip(names, each.T, strict=True)) for each in counts.reshape(3, learners, types)
        )
        majority = 1 - sum(missed.values()) / np.maximum(tally.asked, 1)
        metrics = self.machine.metrics(errors, trials) if self.machine.metrics else {}
        if self.machine.predicts:
            metrics["divergence"] = divergence(recipe, self.backend, population, steps, purpose)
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
