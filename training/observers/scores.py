"""Scores frozen learners on each task of a staged study: at birth, after stages, and between."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population, count, group, select
from slotlab.tasks.machine import EveryCase, Machine
from slotlab.tasks.sampler import Purpose
from slotlab.tasks.task import required
from slotlab.training.evaluation.transfer import savings, transfer
from slotlab.training.model.learner import frozen
from slotlab.training.observer import Epoch
from slotlab.training.observers.deferred import DeferredObserver
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table, TableBuffer, flat_table
from slotlab.training.tables import ANSWERS, COURSE, SCORES, VISITS
from slotlab.training.types import Floats, Rows

BETWEEN = -1  # in place of a row of the matrix: a score within a stage
NUMBERS_SET_ASIDE, MOST_SET_ASIDE = 4_000_000, 1024
FEW_CASES = 256  # up to so many, every learner's final answers are kept
COUNTS = ("epochs", "errors", "clean_epochs", "learnt_at")


class StageScores(DeferredObserver):
    """Holds one block's score matrices, as `evaluation/transfer.py` lays them out."""

    tables, checkpoint_group = (COURSE, SCORES, VISITS, ANSWERS), "scored"

    def __init__(self, setup: Setup, backend: Backend, buffer: TableBuffer, seeds: Rows) -> None:
        super().__init__(setup, backend, buffer, seeds)
        tasks, stages = setup.curriculum.tasks, len(setup.curriculum.stages)
        self.names, self.seeds = np.array(list(tasks)), np.sort(seeds)
        self.sets = [task.evaluation_set(setup.learner.state_size > 0) for task in tasks.values()]
        self.scores = np.full((len(seeds), 1 + stages, len(tasks)), np.nan)
        self.stages = np.full((len(seeds), stages), -1)  # in the order in which they were left
        self.steps = setup.analysis.score_steps

    @classmethod
    def applies(cls, setup: Setup) -> bool:
        return setup.curriculum.scored

    def begin(self, setup: Setup, population: Population) -> Population:
        self._schedule(setup, population, np.arange(count(population)), 0)
        return {f"visits/{name}": np.zeros(self.stages.shape, np.int64) for name in COUNTS}

    def after_epoch(
        self, setup: Setup, arrays: Population, epoch: Epoch, mark: Callable[[str, Rows], None]
    ) -> None:
        """Counts the epoch in each learner's stage, and scores the analysed learners if due."""
        at = np.arange(len(epoch.live)) * self.stages.shape[1] + arrays["curriculum/stage"]
        epochs, errors, clean, learnt_at = (arrays[f"visits/{k}"].reshape(-1) for k in COUNTS)
        epochs[at] += epoch.length
        errors[at] += epoch.errors.astype(np.int64)
        clean[at] = run = (clean[at] + 1) * epoch.clean
        at = at[run == setup.training.criterion_epochs]
        at = at[learnt_at[at] == 0]
        learnt_at[at] = epochs[at]
        due = np.flatnonzero(epoch.live & (arrays["progress/epochs"] % setup.analysis.every == 0))
        self._schedule(setup, arrays, due[setup.is_analysed(arrays["seed"][due])], BETWEEN)

    def at_event(self, setup: Setup, arrays: Population, event: str, rows: Rows) -> None:
        if event == "stage learnt":  # by the trainer's measure, in place of a run of clean epochs
            at, learnt_at = (rows, arrays["curriculum/stage"][rows]), arrays["visits/learnt_at"]
            now = arrays["visits/epochs"][at] + setup.training.criterion_epochs
            learnt_at[at] = np.where(learnt_at[at], learnt_at[at], now)

    def after_stage(self, setup: Setup, arrays: Population, rows: Rows, stages: Rows) -> None:
        self._record(setup, arrays, rows, stages, arrays["curriculum/position"][rows])

    def state(self) -> dict[str, Population]:
        matrices = {"seed": self.seeds, "scores": self.scores, "stages": self.stages}
        return {"matrices": matrices} | super().state()

    def restore(self, saved: Population) -> None:
        keys = "seed", "scores", "stages"
        self.seeds, self.scores, self.stages = (saved[f"matrices/{key}"] for key in keys)
        super().restore(saved)

    def flush(self, setup: Setup) -> None:
        if not self.waiting:
            return
        learners = self.take_waiting()
        seeds, row = learners["seed"], learners["row"]
        cohort, scored = self.backend.engine(setup.evaluation).load(learners), row != BETWEEN
        for task, cases in enumerate(self.sets):
            for key, state in group(learners, "state").items():
                cohort.arrays[f"state/{key}"][...] = state
            errors = asked = np.zeros(len(seeds))
            for sample in cases.samples(seeds, Purpose.SCORE, task, self.steps):
                errors = errors + cohort.run(setup.encoding.cases(sample))["error"].sum(0)
                asked = asked + (sample.response >= 0).sum(0)
            score = 1 - errors / np.maximum(asked, 1)
            self.scores[self.seeds.searchsorted(seeds[scored]), row[scored], task] = score[scored]
            if (shown := learners["shown"]).any():
                whose = {"seed": seeds[shown], "epoch": learners["epoch"][shown]}
                measure = f"task/{self.names[task]}"
                self.buffer.add("course", whose | {"measure": measure, "value": score[shown]})

    def finish(self, setup: Setup, population: Population) -> Table:
        curriculum, seeds, each = setup.curriculum, population["seed"], np.arange(count(population))
        ends, last = population["curriculum/position"] + 1, population["curriculum/stage"]
        self._record(setup, population, each, last, ends)
        self.flush(setup)
        rows = self.seeds.searchsorted(seeds)
        scores, stages = self.scores[rows], self.stages[rows]
        taught = np.where(stages < 0, -1, curriculum.task_of[stages])

        learner, row, task = filled = np.nonzero(np.isfinite(scores))
        after = np.where(row > 0, curriculum.names[stages[learner, row - 1]], "")
        whose = {"seed": seeds[learner], "position": row, "stage": after}
        self.buffer.add("scores", whose | {"task": self.names[task], "score": scores[filled]})

        visits = {k: np.take_along_axis(population[f"visits/{k}"], stages, 1) for k in COUNTS}
        never, clean_run = visits["learnt_at"] == 0, setup.training.criterion_epochs
        times = np.where(never, visits["epochs"], visits["learnt_at"] - clean_run)
        learner, row = made = np.nonzero(taught >= 0)
        columns = {
            "seed": seeds[learner],
            "position": row + 1,
            "stage": curriculum.names[stages[made]],
            "task": self.names[taught[made]],
            "epochs": visits["epochs"][made],
            "errors": visits["errors"][made],
            "epochs_to_learn": np.ma.masked_where(never[made], times[made]),
        }
        self.buffer.add("visits", columns)
        last_task = curriculum.task_of[last]
        last_task[last_task < 0] = curriculum.last_task
        return transfer(scores, taught) | {
            "savings": savings(times, taught),
            "last_task_agreement": self._final_answers(setup, population, last_task),
        }

    def _final_answers(self, setup: Setup, population: Population, last: Rows) -> Floats:
        """Writes the truth tables, and gives the share of answers that the last task would give."""
        engine, seeds = self.backend.engine(setup.evaluation), population["seed"]
        if not all(task.has_rule for task in setup.curriculum.tasks.values()):
            return np.full(len(seeds), np.nan)
        machines = [required(Machine, task) for task in setup.curriculum.tasks.values()]
        disagreed, asked = np.zeros((2, len(seeds)))
        few = sum(len(m.truth_table.names) for m in machines if m.truth_table) <= FEW_CASES
        kept = few | setup.is_analysed(seeds)
        for task, cases in enumerate(self.sets):
            cohort, states = engine.load(frozen(population)), np.zeros(len(seeds), np.int64)
            for sample in cases.samples(seeds, Purpose.SCORE, task, self.steps):
                response = np.empty_like(sample.response)
                for rule in np.unique(last):
                    machine, rows = machines[rule], last == rule
                    path = machine.walk(sample.symbol[:, rows], states[rows])
                    response[:, rows] = machine.response[path]
                    states[rows] = machine.following[path[0][-1], path[1][-1]]
                response[sample.response < 0] = -1
                records = cohort.run(setup.encoding.cases(sample._replace(response=response)))
                disagreed += records["error"].sum(0)
                asked += (response >= 0).sum(0)
            table = machines[task].truth_table
            if kept.any() and isinstance(cases, EveryCase) and table and len(table.sections) == 1:
                answers = self._answers(setup, cases, table.names, select(population, kept))
                self.buffer.add("answers", answers | {"task": self.names[task]})
        return np.asarray(1 - disagreed / np.where(asked > 0, asked, np.nan))

    def _answers(
        self, setup: Setup, cases: EveryCase, names: list[str], learners: Population
    ) -> Table:
        """A row for each learner and case of one truth table."""
        cohort = self.backend.engine(setup.evaluation).load(frozen(learners))
        seeds = learners["seed"]
        runs = (cohort.run(setup.encoding.cases(sample)) for sample in cases.samples(seeds))
        errors = np.concatenate([records["error"] for records in runs])
        asked: NDArray[Any] = np.flatnonzero(cases.responses >= 0)
        asked = asked[np.argsort(cases.cases[asked], kind="stable")].reshape(len(names), -1)
        return flat_table(
            seed=seeds[:, None],
            case=names,
            target=0 if setup.task.regression else cases.responses[asked[:, 0]],
            accuracy=1 - errors[asked].sum(1, float).T / asked.shape[1],
        )

    def _record(
        self, setup: Setup, arrays: Population, rows: Rows, stages: Rows, row: Rows
    ) -> None:
        """Notes that these learners have left these stages, which fills `row` of their matrices."""
        self.stages[self.seeds.searchsorted(arrays["seed"][rows]), row - 1] = stages
        self._schedule(setup, arrays, rows, row)

    def _schedule(self, setup: Setup, arrays: Population, rows: Rows, row: Rows | int) -> None:
        if not len(rows):
            return
        seeds, epochs = arrays["seed"][rows], arrays["progress/epochs"][rows]
        due = epochs % setup.analysis.every == 0  # then a boundary was scored this epoch already
        shown = setup.is_analysed(seeds) & (due == (np.asarray(row) <= 0))
        self.set_aside(arrays, rows, {"row": np.zeros_like(seeds) + row, "shown": shown})
        if self.waiting_count >= min(MOST_SET_ASIDE, NUMBERS_SET_ASIDE // setup.learner.parameters):
            self.flush(setup)
