"""Puts the suites to frozen learners: at the criterion, when solved, and at the end.

Learners get there a few at a time. So their weights are set aside, and tested together.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, Rule, count, select
from slotlab.tasks.sampler import Purpose, Sample, hashed, normals
from slotlab.training.backends import Backend
from slotlab.training.generalisation.suites import MOMENTS, Part
from slotlab.training.learner import frozen
from slotlab.training.recipe import Recipe
from slotlab.training.table_buffer import TableBuffer, joined

AT_ONCE = 256  # learners


class Proctor:
    def __init__(self, backend: Backend, journal: TableBuffer) -> None:
        self.backend, self.journal = backend, journal
        self.waiting: list[Population] = []

    def note(
        self, recipe: Recipe, arrays: Population, rows: NDArray[np.int64], moment: str
    ) -> None:
        if recipe.tests.suites:
            about = {"seed": arrays["seed"][rows], "epoch": arrays["progress/epochs"][rows]}
            about["moment"] = np.full(len(rows), MOMENTS.index(moment))
            self.waiting.append(select(frozen(arrays), rows) | about)

    def settle(self, recipe: Recipe) -> None:
        """Test those that wait. It must be done before the nets change their size."""
        if not self.waiting:
            return
        waiting, self.waiting = joined(self.waiting), []
        waiting = select(waiting, np.lexsort((waiting["moment"], waiting["seed"])))
        # A learner that stops as it is solved has the same weights at two moments.
        fresh = np.r_[True, (np.diff(waiting["seed"]) != 0) | (np.diff(waiting["epoch"]) != 0)]
        distinct, which = select(waiting, fresh), fresh.cumsum() - 1
        for first in range(0, count(distinct), AT_ONCE):
            learners = {key: array[first : first + AT_ONCE] for key, array in distinct.items()}
            own = (first <= which) & (which < first + AT_ONCE)
            about = {"seed": waiting["seed"][own], "epoch": waiting["epoch"][own]}
            about["moment"] = np.array(MOMENTS)[waiting["moment"][own]]
            for rows in self._marked(recipe, learners):
                spread = {k: v[which[own] - first] for k, v in rows.items() if np.ndim(v)}
                self.journal.add("suites", about | rows | spread)

    def _marked(self, recipe: Recipe, learners: Population) -> Iterator[dict[str, Any]]:
        raw = replace(recipe.encoding, by_value=True)

        def candidate(part: Part, samples: Iterator[Sample]) -> Iterator[tuple[Sample, Any]]:
            encoding, engine = recipe.encoding, self.backend.examining(recipe)
            if part.noise:
                encoding, rule = raw, Rule(recipe.step, None, 1, raw.shapes)
                engine = self.backend.aid("noisy inputs", recipe, lambda: (rule, learners))
            encoding = encoding.for_task(part.machine)
            cohort, counter = engine.load(learners), hashed(learners["seed"], Purpose.NOISE, 1)
            for sample in samples:
                cases = encoding.cases(sample)
                if part.noise:
                    cases["x"] += np.float32(part.noise) * normals(counter, *cases["x"].shape[:-1])
                yield sample, cohort.run(cases)["error"]

        for suite in recipe.tests.suites:
            yield from suite.marked(learners["seed"], candidate)
