"""Runs the test suites on frozen learners: at the criterion, when solved, and at the end."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from slotlab.engine.rule import Population, Rule, count, select
from slotlab.tasks.sampler import Purpose, Sample, hashed, normals
from slotlab.training.encodings.symbols import SymbolEncoding
from slotlab.training.observers.deferred import DeferredObserver
from slotlab.training.setup import Setup
from slotlab.training.suites import Part
from slotlab.training.tables import SUITES
from slotlab.training.tables.results import MOMENTS
from slotlab.training.targets import Targets
from slotlab.training.types import Rows

AT_ONCE = 256  # learners


class SuiteRunner(DeferredObserver):
    tables, checkpoint_group = (SUITES,), "tested"

    @classmethod
    def applies(cls, setup: Setup) -> bool:
        return bool(setup.tests.suites)

    def at_event(self, setup: Setup, arrays: Population, event: str, rows: Rows) -> None:
        if event in MOMENTS:
            self.set_aside(arrays, rows, {"moment": np.full(len(rows), MOMENTS.index(event))})

    def flush(self, setup: Setup) -> None:
        if not self.waiting:
            return
        waiting = self.take_waiting()
        waiting = select(waiting, np.lexsort((waiting["moment"], waiting["seed"])))
        # A learner that stops as it is solved has the same weights at two moments.
        fresh = np.r_[True, (np.diff(waiting["seed"]) != 0) | (np.diff(waiting["epoch"]) != 0)]
        distinct, which = select(waiting, fresh), fresh.cumsum() - 1
        for first in range(0, count(distinct), AT_ONCE):
            learners = {key: array[first : first + AT_ONCE] for key, array in distinct.items()}
            rows = (first <= which) & (which < first + AT_ONCE)
            about = {"seed": waiting["seed"][rows], "epoch": waiting["epoch"][rows]}
            about["moment"] = np.array(MOMENTS)[waiting["moment"][rows]]
            for marked in self._marked(setup, learners):
                spread = {k: v[which[rows] - first] for k, v in marked.items() if np.ndim(v)}
                self.buffer.add("suites", about | marked | spread)

    def _marked(self, setup: Setup, learners: Population) -> Iterator[dict[str, Any]]:
        assert isinstance(setup.encoding, SymbolEncoding)
        by_value = replace(setup.encoding, by_value=True)
        noisy = Rule(setup.step, None, 1, by_value.shapes)

        def errors_on(part: Part, samples: Iterator[Sample]) -> Iterator[tuple[Sample, Any]]:
            encoding, computation = setup.encoding, setup.evaluation
            if part.noise:
                encoding = by_value
                computation = setup.computation("noisy inputs", noisy, setup.frozen_example)
            encoding = encoding.with_targets(Targets.of(part.task))
            engine = self.backend.engine(computation)
            cohort, counter = engine.load(learners), hashed(learners["seed"], Purpose.NOISE, 1)
            for sample in samples:
                cases = encoding.cases(sample)
                if part.noise:
                    cases["x"] += np.float32(part.noise) * normals(counter, *cases["x"].shape[:-1])
                yield sample, cohort.run(cases)["error"]

        for suite in setup.tests.suites:
            yield from suite.marked(learners["seed"], errors_on)
