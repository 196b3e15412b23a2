"""Frozen learners on each task of a staged study: at birth, after each stage, and in between.

Learners pass their stages a few at a time. So their weights are set aside, and scored together.
"""

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, count, group, select
from slotlab.tasks.sampler import Purpose
from slotlab.training.backends import Backend
from slotlab.training.evaluation import Paper
from slotlab.training.learner import frozen
from slotlab.training.recipe import Recipe
from slotlab.training.table_buffer import Table, TableBuffer, joined
from slotlab.training.transfer import savings, transfer

Rows = NDArray[np.int64]

LOOK = -1  # in place of a row of the matrix: a look between boundaries
NUMBERS_SET_ASIDE, MOST_SET_ASIDE = 4_000_000, 1024
FEW_CASES = 256  # up to so many, every learner's final answers are kept
COUNTS = ("epochs", "errors", "clean_epochs", "learnt_at")


class Scorer:
    """It holds the score matrices of one block, as `training/transfer.py` lays them out."""

    def __init__(self, recipe: Recipe, backend: Backend, journal: TableBuffer, seeds: Rows) -> None:
        self.curriculum, self.backend, self.journal = recipe.curriculum, backend, journal
        self.names, self.seeds = np.array(list(self.curriculum.tasks)), np.sort(seeds)
        self.papers = [Paper(recipe, machine) for machine in self.curriculum.tasks.values()]
        self.steps, stages = recipe.analysis.score_steps, len(self.curriculum.stages)
        self.scores = np.full((len(seeds), 1 + stages, len(self.names)), np.nan)
        self.stages = np.full((len(seeds), stages), -1)
        self.waiting: list[Population] = []
        self._room = 0

    def begin(self, recipe: Recipe, population: Population) -> Population:
        """Note the newborns' scores. The result is their counts for each stage."""
        self._set_aside(recipe, population, np.arange(count(population)), 0)
        return {f"visits/{name}": np.zeros(self.stages.shape, np.int64) for name in COUNTS}

    def matrices(self) -> Population:
        return {"seed": self.seeds, "scores": self.scores, "stages": self.stages}

    def restore(self, matrices: Population, waiting: list[Population]) -> None:
        self.seeds, self.scores, self.stages = (matrices[k] for k in ("seed", "scores", "stages"))
        self.waiting, self._room = waiting, sum(map(count, waiting))

    def count(
        self,
        recipe: Recipe,
        arrays: Population,
        errors: NDArray[np.float64],
        live: NDArray[np.bool_],
    ) -> None:
        """Count an epoch in each learner's stage, and look at those whose turn it is."""
        at = np.arange(len(errors)) * self.stages.shape[1] + arrays["curriculum/stage"]
        epochs, total, clean, learnt_at = (arrays[f"visits/{k}"].reshape(-1) for k in COUNTS)
        epochs[at] += 1
        total[at] += errors.astype(np.int64)
        clean[at] = run = (clean[at] + 1) * (errors == 0)
        at = at[run == recipe.training.criterion_epochs]
        at = at[learnt_at[at] == 0]
        learnt_at[at] = epochs[at]
        due = live & (arrays["progress/epochs"] % recipe.analysis.every == 0)
        self.look(recipe, arrays, np.flatnonzero(due))

    def look(self, recipe: Recipe, arrays: Population, rows: Rows) -> None:
        self._set_aside(recipe, arrays, rows[recipe.is_analysed(arrays["seed"][rows])], LOOK)

    def learnt(self, recipe: Recipe, arrays: Population, rows: Rows) -> None:
        """These have learnt their stages, by a measure other than a run of clean epochs."""
        at, visits = (rows, arrays["curriculum/stage"][rows]), group(arrays, "visits")
        now = visits["epochs"][at] + recipe.training.criterion_epochs
        visits["learnt_at"][at] = np.where(visits["learnt_at"][at], visits["learnt_at"][at], now)

    def passed(
        self, recipe: Recipe, arrays: Population, rows: Rows, stages: Rows, row: Rows
    ) -> None:
        """These learners have just left these stages, which gives this row of their matrices."""
        self.stages[self.seeds.searchsorted(arrays["seed"][rows]), row - 1] = stages
        self._set_aside(recipe, arrays, rows, row)

    def settle(self, recipe: Recipe) -> None:
        """Score those that wait. It must be done before the nets change their size."""
        if not self.waiting:
            return
        learners = joined(self.waiting)
        self.waiting, self._room = [], 0
        engine, seeds, row = self.backend.examining(recipe), learners["seed"], learners["row"]
        cohort, scored = engine.load(learners), row != LOOK
        for task, paper in enumerate(self.papers):
            for key, state in group(learners, "state").items():
                cohort.arrays[f"state/{key}"][...] = state
            errors = asked = np.zeros(len(seeds))
            for sample in paper.samples(seeds, Purpose.SCORE, task, self.steps):
                errors = errors + cohort.run(recipe.encoding.cases(sample))["error"].sum(0)
                asked = asked + (sample.response >= 0).sum(0)
            score = 1 - errors / np.maximum(asked, 1)
            self.scores[self.seeds.searchsorted(seeds[scored]), row[scored], task] = score[scored]
            if (shown := learners["shown"]).any():
                whose = {"seed": seeds[shown], "epoch": learners["epoch"][shown]}
                measure = f"task/{self.names[task]}"
                self.journal.add("course", whose | {"measure": measure, "value": score[shown]})

    def conclude(self, recipe: Recipe, population: Population) -> Table:
        """Write finished learners' tables. The result holds their columns of the results."""
        curriculum, seeds, each = self.curriculum, population["seed"], np.arange(count(population))
        ends, last = population["curriculum/position"] + 1, population["curriculum/stage"]
        self.passed(recipe, population, each, last, ends)
        self.settle(recipe)
        own = self.seeds.searchsorted(seeds)
        scores, stages = self.scores[own], self.stages[own]
        taught = np.where(stages < 0, -1, curriculum.task_of[stages])

        learner, row, task = filled = np.nonzero(np.isfinite(scores))
        after = np.where(row > 0, curriculum.names[stages[learner, row - 1]], "")
        whose = {"seed": seeds[learner], "position": row, "stage": after}
        self.journal.add("scores", whose | {"task": self.names[task], "score": scores[filled]})

        visits = {k: np.take_along_axis(population[f"visits/{k}"], stages, 1) for k in COUNTS}
        never = visits["learnt_at"] == 0
        times = np.where(
            never, visits["epochs"], visits["learnt_at"] - recipe.training.criterion_epochs
        )
        learner, row = made = np.nonzero(taught >= 0)
        self.journal.add(
            "visits",
            {"seed": seeds[learner], "position": row + 1, "stage": curriculum.names[stages[made]]}
            | {"task": self.names[taught[made]], "epochs": visits["epochs"][made]}
            | {"errors": visits["errors"][made]}
            | {"epochs_to_learn": np.ma.masked_where(never[made], times[made])},
        )
        last = np.where(
            curriculum.task_of[last] < 0, curriculum.last_task, curriculum.task_of[last]
        )
        return transfer(scores, taught) | {
            "savings": savings(times, taught),
            "last_task_agreement": self._final_answers(recipe, population, last),
        }

    def _final_answers(
        self, recipe: Recipe, population: Population, last: Rows
    ) -> NDArray[np.float64]:
        """Write the truth tables, and give the share of answers that the last task would give."""
        engine, seeds = self.backend.examining(recipe), population["seed"]
        if not all(paper.machine.has_rule for paper in self.papers):  # to put to another's cases
            return np.full(len(seeds), np.nan)
        strays, asked = np.zeros((2, len(seeds)))
        quizzes = [paper.machine.truth_table for paper in self.papers]
        few = sum(len(quiz.names) for quiz in quizzes if quiz) <= FEW_CASES
        kept = few | recipe.is_analysed(seeds)
        for task, paper in enumerate(self.papers):
            cohort, states = engine.load(frozen(population)), np.zeros(len(seeds), np.int64)
            for sample in paper.samples(seeds, Purpose.SCORE, task, self.steps):
                response = np.empty_like(sample.response)
                for rule in np.unique(last):
                    machine, own = self.papers[rule].machine, last == rule
                    path = machine.walk(sample.symbol[:, own], states[own])
                    response[:, own] = machine.response[path]
                    states[own] = machine.following[path[0][-1], path[1][-1]]
                response[sample.response < 0] = -1
                cases = recipe.encoding.cases(sample._replace(response=response))
                strays += cohort.run(cases)["error"].sum(0)
                asked += (response >= 0).sum(0)
            if kept.any() and (answers := paper.answers(engine, select(population, kept))):
                self.journal.add("answers", answers | {"task": self.names[task]})
        return np.asarray(1 - strays / np.where(asked > 0, asked, np.nan))

    def _set_aside(self, recipe: Recipe, arrays: Population, rows: Rows, row: Rows | int) -> None:
        if not len(rows):
            return
        seeds, epochs = arrays["seed"][rows], arrays["progress/epochs"][rows]
        due = epochs % recipe.analysis.every == 0  # then a boundary has had its look already
        shown = recipe.is_analysed(seeds) & (due == (np.asarray(row) <= 0))
        about = {"seed": seeds, "epoch": epochs, "row": np.zeros_like(seeds) + row, "shown": shown}
        self.waiting.append(select(frozen(arrays), rows) | about)
        self._room += len(rows)
        if self._room >= min(MOST_SET_ASIDE, NUMBERS_SET_ASIDE // recipe.learner.parameters):
            self.settle(recipe)
