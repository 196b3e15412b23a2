"""The epoch loop, for a block of seeds of one condition."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Engine, Population, count, group, named, select
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.training import windows
from slotlab.training.evaluation import Examiner, Table
from slotlab.training.recipe import Recipe
from slotlab.training.steps import Tally, cases, pieces

NEVER = 0  # epochs count from 1
COUNTERS = (
    "epochs",
    "clean_epochs",
    "criterion_at",
    "solved_at",
    "probed_at",
    "probes",
    "diverged",
)
IDLE_SHARE = 0.1  # of a cohort's lanes, before it is worth repacking them

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Progress:
    """A block's news. Curves and events hold only the rows since the last time."""

    epoch: int
    finished: int
    solved: int
    tables: dict[str, Table]  # curves and events; at the end also results and errors
    population: Population | None  # at the end


class Block:
    def __init__(self, recipe: Recipe, engine: Engine, seeds: Sequence[int]) -> None:
        self.recipe, self.training, self.engine = recipe, recipe.training, engine
        self.examiner = Examiner(recipe.machine, engine)
        self.epoch, self.units = 0, recipe.learner.units
        population = recipe.population(seeds)
        population |= windows.empty_window(recipe.rule, population)
        population |= named("stream", Stream.start(population["seed"], Purpose.TRAIN)._asdict())
        population |= named("tally", Tally.zeros(len(seeds))._asdict())
        population |= {f"progress/{name}": np.zeros(len(seeds), np.int64) for name in COUNTERS}
        self.final = population  # each learner's row is filled in as it finishes
        self.curves: list[Table] = []
        self.events: list[Table] = []
        self._load(population, np.arange(len(seeds)))

    @property
    def done(self) -> bool:
        return not self.live.any()

    def advance(self, seconds: float) -> Progress:
        """Train for about this long. How training is cut into calls never changes its result."""
        deadline = time.monotonic() + seconds
        while not self.done:
            self._epoch()
            if time.monotonic() >= deadline:
                break
        news = {"curves": self.curves, "events": self.events}
        tables = {name: _joined(parts) for name, parts in news.items() if parts}
        self.curves, self.events = [], []
        solved = np.count_nonzero(self.final["progress/solved_at"])
        solved += np.count_nonzero(self.progress["solved_at"][self.live])
        finished = count(self.final) - np.count_nonzero(self.live)
        if self.done:
            tables |= self._outcome()
        return Progress(
            self.epoch, int(finished), int(solved), tables, self.final if self.done else None
        )

    def _epoch(self) -> None:
        training, progress = self.training, self.progress
        errors_before = self.tally.errors.copy()
        age = self.epoch * self.recipe.epoch_steps
        for length in pieces(self.recipe.epoch_steps, training.window):
            sample = self.examiner.natural.draw(self.stream, length)
            self.tally.add(sample, windows.learn(self.cohort, cases(sample), training.window, age))
            age += length
        self.epoch += 1

        progress["clean_epochs"] += 1
        progress["clean_epochs"] *= self.tally.errors == errors_before
        meets = self.live & (progress["clean_epochs"] >= training.criterion_epochs)
        self._mark("criterion", np.flatnonzero(meets & (progress["criterion_at"] == NEVER)))
        self._probe(meets if training.probe_when == "criterion" else self.live)

        ending = ~np.isfinite(self.tally.loss) | (self.epoch >= training.max_epochs)
        if training.stop_when_solved:
            ending |= progress["solved_at"] != NEVER
        finished = np.flatnonzero(ending & self.live)
        diverged = self._diverged(finished) if len(finished) else finished
        if is_logged(self.epoch, training.log_every):
            self._log(np.flatnonzero(self.live))
        elif len(finished):
            self._log(finished)
        if len(finished):
            self._finish(finished, diverged)

    def _probe(self, eligible: NDArray[np.bool_]) -> None:
        training, progress = self.training, self.progress
        if not training.probe_after_solved:
            eligible = eligible & (progress["solved_at"] == NEVER)
        rows = np.flatnonzero(eligible)
        if len(rows):
            last = progress["probed_at"][rows]
            rows = rows[(last == NEVER) | (self.epoch - last >= training.probe_every)]
        if len(rows):
            passed = self.examiner.probe(self.cohort.arrays, rows, self.epoch, training.probe_steps)
            progress["probed_at"][rows] = self.epoch
            progress["probes"][rows] += 1
            if training.probe_after_solved:
                self._note(
                    "relapse", np.setdiff1d(rows[progress["solved_at"][rows] != NEVER], passed)
                )
            self._mark("solved", passed[progress["solved_at"][passed] == NEVER])

    def _diverged(self, rows: Rows) -> Rows:
        """The last update comes after the last loss, so the weights are checked as well."""
        sound = np.isfinite(self.tally.loss[rows])
        for weight in group(self.cohort.arrays, "weights").values():
            sound &= np.isfinite(weight[rows]).reshape(len(rows), -1).all(1)
        return rows[~sound]

    def _finish(self, rows: Rows, diverged: Rows) -> None:
        arrays, progress = self.cohort.arrays, self.progress
        progress["diverged"][diverged], progress["solved_at"][diverged] = 1, NEVER
        self._note("diverged", diverged)

        progress["epochs"][rows] = self.epoch
        places = self.places[rows]
        for key, array in arrays.items():
            self.final[key][places] = array[rows]
        self.live[rows] = False
        if not self.done and self.live.mean() <= 1 - IDLE_SHARE:
            self._load(select(arrays, self.live), self.places[self.live])

    def _load(self, population: Population, places: Rows) -> None:
        self.cohort, self.places = self.engine.load(population), places
        self.live = np.ones(len(places), bool)
        self.progress = group(self.cohort.arrays, "progress")
        self.stream = Stream(**group(self.cohort.arrays, "stream"))
        self.tally = Tally(**group(self.cohort.arrays, "tally"))

    def _mark(self, milestone: str, rows: Rows) -> None:
        self.progress[f"{milestone}_at"][rows] = self.epoch
        self._note(milestone, rows)

    def _note(self, event: str, rows: Rows) -> None:
        if len(rows):
            self.events.append(self._table(rows, event=event))

    def _log(self, rows: Rows) -> None:
        """A point of the curve is the mean over the epochs since the point before."""
        loss, accuracy = (mean[rows].astype(np.float32) for mean in self.tally.means())
        self.curves.append(self._table(rows, loss=loss, accuracy=accuracy, units=self.units))
        for total in self.tally:
            total[rows] = 0

    def _table(self, rows: Rows, **columns: object) -> Table:
        columns = {"seed": self.cohort.arrays["seed"][rows], "epoch": self.epoch, **columns}
        return {name: np.full(len(rows), value) for name, value in columns.items()}

    def _outcome(self) -> dict[str, Table]:
        progress, learners = group(self.final, "progress"), count(self.final)
        test = self.examiner.test(self.final, self.training.test_steps)
        status = np.where(progress["solved_at"] != NEVER, "solved", "unsolved")
        results = {
            "seed": self.final["seed"],
            "status": np.where(progress["diverged"], "diverged", status),
            "epochs": progress["epochs"],
            "steps": progress["epochs"] * self.recipe.epoch_steps,
            "epochs_to_criterion": np.ma.masked_equal(progress["criterion_at"], NEVER),
            "epochs_to_solved": np.ma.masked_equal(progress["solved_at"], NEVER),
            "units": np.full(learners, self.units),
            "weights": np.full(learners, self.recipe.learner.weights),
            "engine": np.full(learners, self.engine.name),
            "probes": progress["probes"],
        }
        return {"results": results | test.scores, "errors": test.errors}


def is_logged(epoch: int, every: int) -> bool:
    """With no fixed spacing: each epoch to 25, every 2nd to 50, 5th to 125, 10th to 250..."""
    if not every:
        every = next((m * 10**k for k in range(9) for m in (1, 2, 5) if epoch <= 25 * m * 10**k), 1)
    return epoch % every == 0


def _joined(parts: Sequence[Table]) -> Table:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
