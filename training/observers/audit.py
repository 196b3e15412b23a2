"""Writes how many steps each learner trained on, and how many withheld patterns were in them."""

import numpy as np

from slotlab.engine.rule import Population, count, named
from slotlab.training.observer import Observer
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table
from slotlab.training.tables import AUDIT

BUFFER = "rehearsal buffer"


class Audit(Observer):
    """`training/audit.py` does the counting: for each stage, and last for a rehearsal buffer."""

    tables = (AUDIT,)

    @classmethod
    def applies(cls, setup: Setup) -> bool:
        return setup.tests.watcher is not None

    def begin(self, setup: Setup, population: Population) -> Population:
        learners, sources = count(population), len(setup.curriculum.stages) + 1
        states = {name: np.zeros(learners, np.int64) for name in ("stream", *setup.tracks)}
        counts = {name: np.zeros((learners, sources), np.int64) for name in ("steps", "sightings")}
        return named("audit", states | counts)

    def finish(self, setup: Setup, population: Population) -> Table:
        learner, source = met = np.nonzero(population["audit/steps"])
        names = np.array([*setup.curriculum.names, BUFFER])
        counts = {name: population[f"audit/{name}"][met] for name in ("steps", "sightings")}
        whose = {"seed": population["seed"][learner], "source": names[source]}
        self.buffer.add("audit", whose | counts)
        return {}
