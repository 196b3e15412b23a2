"""Fills the tables `slots` and `gates` as learners finish, and `course` while they learn."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, count, select
from slotlab.tasks.sampler import Purpose
from slotlab.training.analysis.session import Floats, Session
from slotlab.training.backends import Backend
from slotlab.training.evaluation import Examiner
from slotlab.training.recipe import Recipe
from slotlab.training.table_buffer import Table, TableBuffer

NUMBERS_ON_RECORD = 16_000_000  # at one time
READ_ABOVE = 0.5  # the readability at which a variable may be a slot's role


class Analyst:
    def __init__(self, examiner: Examiner, backend: Backend, journal: TableBuffer) -> None:
        self.examiner, self.backend, self.journal = examiner, backend, journal

    def follow(self, recipe: Recipe, arrays: Population, live: NDArray[np.bool_]) -> None:
        """Look at the learners whose turn it is."""
        if recipe.analysis.track:
            due = live & (arrays["progress/epochs"] % recipe.analysis.every == 0)
            if (due := due & recipe.is_analysed(arrays["seed"])).any():
                self._track(recipe, select(arrays, due))

    def conclude(self, recipe: Recipe, population: Population) -> Table:
        """Analyse finished learners. The result holds their columns of the results."""
        chosen, analysis = recipe.is_analysed(population["seed"]), recipe.analysis
        if analysis.track:
            last_look = chosen & (population["progress/epochs"] % analysis.every != 0)
            if last_look.any():
                self._track(recipe, select(population, last_look))
        used = np.ma.masked_equal(np.full(count(population), -1), -1)
        chosen &= population["progress/diverged"] == 0
        if recipe.analyses_slots and chosen.any():
            sessions = self._sessions(recipe, select(population, chosen))
            used[chosen] = np.concatenate([self._describe(recipe, *pair) for pair in sessions])
        return {"units_used": used}

    def _describe(
        self, recipe: Recipe, learners: Population, session: Session
    ) -> NDArray[np.int64]:
        """Write a row for each slot, and count the slots that each learner uses."""
        slots, symbols = range(session.slots.count), np.array(recipe.machine.symbols)
        retention, lesion, memory = (
            np.stack([measure(slot) for slot in slots], 1)
            for measure in (session.retention, session.lesion_cost, session.memory_cost)
        )
        readable, explained = session.readable(), session.explained()
        remembers = memory >= recipe.analysis.used_above
        used = remembers | (lesion >= recipe.analysis.used_above)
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
        self.journal.add(
            "slots", {k: np.broadcast_to(v, used.shape).ravel() for k, v in columns.items()}
        )
        for gate in session.slots.gates:
            openness = session.openness(gate)
            learner, slot, symbol = seen = np.nonzero(~np.isnan(openness))
            whose = {"seed": learners["seed"][learner], "slot": slot + 1, "gate": gate}
            self.journal.add(
                "gates", whose | {"symbol": symbols[symbol], "openness": openness[seen]}
            )
        return np.asarray(used.sum(1))

    def _track(self, recipe: Recipe, learners: Population) -> None:
        track = recipe.analysis.track
        test = self.examiner.test(recipe, learners, recipe.analysis.steps, Purpose.ANALYSIS)
        measures = {"accuracy": test.scores["test_accuracy"]}
        if "errors" in track:
            measures |= {f"errors/{kind}": rate for kind, rate in test.rates.items()} | test.metrics
        self._write_course(learners, measures)
        if "slots" in track and recipe.analyses_slots:
            for part, session in self._sessions(recipe, learners):
                self._write_course(part, _specialisation(session.readable()))

    def _write_course(self, learners: Population, measures: dict[str, Floats]) -> None:
        for measure, values in measures.items():
            known = ~np.isnan(values)
            whose = {"seed": learners["seed"][known], "epoch": learners["progress/epochs"][known]}
            self.journal.add("course", whose | {"measure": measure, "value": values[known]})

    def _sessions(
        self, recipe: Recipe, learners: Population
    ) -> Iterator[tuple[Population, Session]]:
        """A few learners at a time, so that memory stays bounded."""
        slots, machine, steps = recipe.learner.slots, recipe.machine, recipe.analysis.steps
        assert slots
        width = sum(math.prod(shape) for name, shape in slots.shapes.items() if "/" in name)
        width += len(machine.symbols) + sum(int(each.max()) for each in machine.variables.values())
        size = max(1, NUMBERS_ON_RECORD // (steps * width))
        engine = self.backend.observer(recipe)
        for first in range(0, count(learners), size):
            part = select(learners, np.arange(first, min(first + size, count(learners))))
            yield part, Session(engine, part, slots, self.examiner, steps)


def _specialisation(readable: dict[str, Floats]) -> dict[str, Floats]:
    """For each variable, its best slot's score, and the most that any slot favours it by."""
    scores = {name: np.nan_to_num(score) for name, score in readable.items()}
    measures = {}
    for name, own in scores.items():
        rival = np.max([0 * own, *(score for other, score in scores.items() if other != name)], 0)
        measures[f"readable/{name}"] = own.max(1)
        measures[f"dedicated/{name}"] = np.maximum((own - rival).max(1), 0)
    return measures
