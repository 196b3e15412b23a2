"""Describes the slots of finished learners, in the tables `slots` and `gates`."""

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.backend import Computation
from slotlab.engine.rule import Population, count, select
from slotlab.training.evaluation.slot_measures import SlotMeasures, recording, slot_measures
from slotlab.training.observer import Observer
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table, flat_table
from slotlab.training.tables import GATES, SLOTS

READ_ABOVE = 0.5  # the readability at which a variable may be a slot's role


class SlotAnalysis(Observer):
    """Adds `units_used` to every condition's results. It is null where no slot was analysed."""

    tables = (SLOTS, GATES)

    @classmethod
    def computations(cls, setup: Setup) -> list[Computation]:
        return [recording(setup)] if setup.analysed and setup.analyses_slots else []

    def finish(self, setup: Setup, population: Population) -> Table:
        used = np.ma.masked_equal(np.full(count(population), -1), -1)
        chosen = setup.is_analysed(population["seed"]) & (population["progress/diverged"] == 0)
        if setup.analyses_slots and chosen.any():
            parts = slot_measures(setup, self.backend, select(population, chosen))
            used[chosen] = np.concatenate([self._describe(setup, *part) for part in parts])
        return {"units_used": used}

    def _describe(
        self, setup: Setup, learners: Population, measured: SlotMeasures
    ) -> NDArray[np.int64]:
        """Writes a row for each slot, and counts the slots that each learner uses."""
        slots, symbols = range(measured.slots.count), np.array(measured.task.symbols)
        retention, lesion, memory = (
            np.stack([measure(slot) for slot in slots], 1)
            for measure in (measured.retention, measured.lesion_cost, measured.memory_cost)
        )
        readable, explained = measured.readable(), measured.explained()
        remembers = memory >= setup.analysis.used_above
        used = remembers | (lesion >= setup.analysis.used_above)
        candidates = [np.where(readable[k] >= READ_ABOVE, explained[k], -1) for k in readable]
        held = np.array(["other", *readable])[np.argmax([np.zeros(used.shape), *candidates], 0)]
        columns = {
            "seed": learners["seed"][:, None],
            "slot": np.array(slots) + 1,
            "born_at": learners.get("growth/born_at", 0),
            "role": np.where(remembers, held, np.where(used, "relay", "unused")),
            "retention": retention,
            "lesion_cost": lesion,
            "memory_cost": memory,
            **{f"readable/{name}": score for name, score in readable.items()},
            **{f"explained/{name}": share for name, share in explained.items()},
        }
        self.buffer.add("slots", flat_table(**columns))
        for gate in measured.slots.gates:
            openness = measured.openness(gate)
            learner, slot, symbol = seen = np.nonzero(~np.isnan(openness))
            whose = {"seed": learners["seed"][learner], "slot": slot + 1, "gate": gate}
            values = {"symbol": symbols[symbol], "openness": openness[seen]}
            self.buffer.add("gates", whose | values)
        return np.asarray(used.sum(1))
