"""Follows the analysed learners' errors and slots while they learn, in the table `course`."""

from collections.abc import Callable

import numpy as np

from slotlab.engine.rule import Population, select
from slotlab.tasks.sampler import Purpose
from slotlab.training.evaluation.slot_measures import slot_measures
from slotlab.training.evaluation.streams import stream_test
from slotlab.training.observer import Epoch, Observer
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table
from slotlab.training.tables import COURSE
from slotlab.training.types import Floats, Rows


class Tracking(Observer):
    """Tests the analysed learners every `analysis.every` epochs, and when they finish."""

    tables = (COURSE,)

    @classmethod
    def applies(cls, setup: Setup) -> bool:
        return bool(setup.analysis.track)

    def after_epoch(
        self, setup: Setup, arrays: Population, epoch: Epoch, mark: Callable[[str, Rows], None]
    ) -> None:
        due = arrays["progress/epochs"] % setup.analysis.every == 0
        self._track(setup, arrays, np.flatnonzero(epoch.live & due))

    def finish(self, setup: Setup, population: Population) -> Table:
        missed = population["progress/epochs"] % setup.analysis.every != 0
        self._track(setup, population, np.flatnonzero(missed))
        return {}

    def _track(self, setup: Setup, arrays: Population, rows: Rows) -> None:
        if not len(rows := rows[setup.is_analysed(arrays["seed"][rows])]):
            return
        learners, analysis = select(arrays, rows), setup.analysis
        test = stream_test(setup, self.backend, learners, analysis.steps, Purpose.ANALYSIS)
        measures = {"accuracy": test.scores["test_accuracy"]}
        if "errors" in analysis.track:
            measures |= {f"errors/{kind}": rate for kind, rate in test.rates.items()} | test.metrics
        self._write(learners, measures)
        if "slots" in analysis.track and setup.analyses_slots:
            for part, measured in slot_measures(setup, self.backend, learners):
                self._write(part, _specialisation(measured.readable()))

    def _write(self, learners: Population, measures: dict[str, Floats]) -> None:
        for measure, values in measures.items():
            known = ~np.isnan(values)
            whose = {"seed": learners["seed"][known], "epoch": learners["progress/epochs"][known]}
            self.buffer.add("course", whose | {"measure": measure, "value": values[known]})


def _specialisation(readable: dict[str, Floats]) -> dict[str, Floats]:
    """For each variable: its best slot's score, and its largest lead over the others in a slot."""
    scores = {name: np.nan_to_num(score) for name, score in readable.items()}
    measures = {}
    for name, score in scores.items():
        rival = np.max([0 * score, *(s for other, s in scores.items() if other != name)], 0)
        measures[f"readable/{name}"] = score.max(1)
        measures[f"dedicated/{name}"] = np.maximum((score - rival).max(1), 0)
    return measures
