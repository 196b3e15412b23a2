"""Runs the hyperparameter searches of all conditions side by side, and returns the winners.

A trial here is one candidate setting. Each outcome is saved under `search/` as it arrives, and an
interrupted search replays them.
"""

import json
import math
import shutil
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from slotlab.engine.rule import Population, group, named
from slotlab.reports.store.folder import Run
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.overrides import Key
from slotlab.studies.config.resources import Slots
from slotlab.studies.config.search.plan import Plan, Space
from slotlab.studies.config.search.scores import Columns, score_named
from slotlab.studies.config.tables.task import IN_TRIAL
from slotlab.studies.errors import Failure, IncompleteRun, StudyError
from slotlab.studies.execution.dispatch import Dispatcher
from slotlab.studies.jobs import Job
from slotlab.studies.search.schedulers import Trial, halving, population
from slotlab.studies.storage.store import with_scores, write_arrays, write_table
from slotlab.studies.work import Work

TIE_BREAK_TEST_STEPS = 500  # where the final test is used only to break ties


class ConditionSearch:
    """One condition's search. `ready` holds the trials that are waiting for a worker."""

    def __init__(self, plan: Plan, space: Space, folder: Path) -> None:
        self.plan, self.space, self.folder = plan, space, folder
        self.score = score_named(plan.settings.score)
        self.scheduler = (population if plan.settings.scheduler == "pbt" else halving)(plan, space)
        self.ready: deque[Trial] = deque()
        self.running: dict[Work, Trial] = {}
        self.rows: list[dict[str, Any]] = []
        self.finished: list[Trial] | None = None

    def take(self) -> Work | None:
        while self.finished is None and (self.ready or not self.running):
            if not self.ready:
                try:
                    self.ready.extend(next(self.scheduler))
                except StopIteration as end:
                    self.finished = end.value
            elif work := self._start(trial := self.ready.popleft()):
                self.running[work] = trial
                return work
        return None

    def checkpoint(self, work: Work) -> None:
        write_arrays(self._path(self.running[work], ".checkpoint"), work.checkpoint())

    def conclude(self, work: Work, failure: Failure | None) -> None:
        trial = self.running.pop(work)
        outcome = _failed(failure.cause) if failure else self._outcome(trial, work)
        write_arrays(self._path(trial), outcome)
        self._path(trial, ".checkpoint").unlink(missing_ok=True)
        self._record(trial, outcome)

    def table(self) -> pd.DataFrame:
        """A row for each trial at each rung (epoch budget). Raises if no trial has a score."""
        best = min(self.finished or [], key=lambda trial: trial.rank, default=None)
        table = pd.DataFrame(self.rows).sort_values(["trial", "epochs"])
        if best is None or best.rank[0] == math.inf:
            cause = next(iter(table["cause"].dropna()), "its score was NaN")
            raise StudyError(
                f"every trial of the search for '{self.space.base.name}' failed: {cause}"
            )
        last = ~table["trial"].duplicated(keep="last")
        ending = np.where(table["epochs"] == self.plan.cap(self.space), "complete", "stopped")
        table["status"] = np.select([table["cause"].notna(), last], ["failed", ending], "going")
        return table.assign(winner=last & (table["trial"] == best.number))

    def _start(self, trial: Trial) -> Work | None:
        """The work for a trial, or None if its outcome is already known or its settings are bad."""
        try:
            if self._path(trial).exists():
                outcome = load_file(self._path(trial))
            elif trial.rows and trial.is_over:
                outcome = named("rows", trial.rows) | {"steps": np.zeros(1)}
            else:
                return self._work(trial)
        except StudyError as error:
            outcome = _failed(str(error))
        self._record(trial, outcome)
        return None

    def _work(self, trial: Trial) -> Work:
        condition = self._trial_condition(self.space.condition(trial.changes), trial.epochs)
        saved, checkpoint = trial.continuation or None, self._path(trial, ".checkpoint")
        job = Job(condition, saved["seed"].tolist() if saved else trial.seeds, saved=saved)
        return Work.resumed(job, load_file(checkpoint)) if checkpoint.exists() else Work(job)

    def _trial_condition(self, condition: Condition, epochs: int) -> Condition:
        """The condition with only the tests that the score needs, and without held-out cases."""
        training, column = condition.training | {"max_epochs": epochs}, self.score.column
        if self.score.censored_at:
            training["test_steps"] = min(TIE_BREAK_TEST_STEPS, training["test_steps"])
        suites = {k: suite for k, suite in condition.suites.items() if column == f"suite/{k}"}
        analysis = condition.analysis | {"seeds": 0}
        task = condition.task | {IN_TRIAL: True}
        return replace(
            condition, task=task, training=training, suites=suites, relearning={}, analysis=analysis
        )

    def _outcome(self, trial: Trial, work: Work) -> Population:
        results = with_scores(work.job.condition, work.tables())
        keys = {"seed", "epochs", self.score.column, self.score.censored_at} - {""}
        rows: Columns = {key: results[key].to_numpy().astype(float) for key in keys}
        loss = "train_loss" if "train_loss" in results.column_names else "test_loss"
        rows["loss"] = results[loss].to_numpy()
        ages = (trial.continuation.get(f"{key}/progress/epochs", 0) for key in ("rung", "growing"))
        earlier_epochs = sum(map(np.sum, ages))
        steps = (rows["epochs"].sum() - earlier_epochs) * work.job.condition.training["epoch_steps"]
        if trial.rows:
            kept = ~np.isin(trial.rows["seed"], rows["seed"])
            rows = {key: np.r_[trial.rows[key][kept], values] for key, values in rows.items()}
        rows = {key: values[np.argsort(rows["seed"])] for key, values in rows.items()}
        state = {k: a for k, a in work.continuation.items() if not k.startswith("rows/")}
        return named("rows", rows) | named("state", state) | {"steps": np.array([steps])}

    def _record(self, trial: Trial, outcome: Population) -> None:
        trial.rows, trial.continuation = group(outcome, "rows"), group(outcome, "state")
        cause = outcome["cause"].tobytes().decode() if "cause" in outcome else None
        score = low = high = loss = math.nan
        if cause is None:
            with np.errstate(all="ignore"):
                values = self.score.values(trial.rows, trial.epochs)
                score, loss = values.mean(), trial.rows["loss"].mean()
                low, high = self.score.interval(values, trial.epochs)
        else:
            trial.status = "failed"
        rank = [x if math.isfinite(x) else math.inf for x in (self.score.sign * score, loss)]
        trial.rank = rank[0], rank[1]
        ranges = self.space.ranges
        self.rows.append(
            {"condition": self.space.base.name, "trial": trial.number, "epochs": trial.epochs}
            | {"first_seed": trial.seeds.start, "steps": int(outcome["steps"][0])}
            | {"score": score, "score_low": low, "score_high": high}
            | {"loss": loss, "donor": trial.donor, "cause": cause}
            | {"changes": json.dumps({".".join(key): v for key, v in trial.changes.items()})}
            | {".".join(k): ranges[k].label(v) for k, v in trial.changes.items() if k in ranges}
        )

    def _path(self, trial: Trial, kind: str = "") -> Path:
        return self.folder / f"{trial.number}-{trial.epochs}{kind}.safetensors"


def search(
    plan: Plan, run: Run, dispatcher: Dispatcher, progress: Callable[[int], None]
) -> dict[str, dict[Key, Any]]:
    """Each condition's winning overrides. `progress` is called with 1 as each trial begins."""
    done = run.search
    active = deque(
        ConditionSearch(plan, space, run.folder_of("search", name))
        for name, space in plan.spaces.items()
        if space.ranges and name not in set(done["condition"])
    )
    if searches := list(active):
        _drain(active, dispatcher, progress)
        tables = ([done] if len(done) else []) + [each.table() for each in searches]
        order = {name: k for k, name in enumerate(plan.spaces)}
        done = pd.concat(tables, ignore_index=True).sort_values(
            "condition", key=lambda c: c.map(order), kind="stable"
        )
        write_table(run, "search", done.astype({"donor": "Int64", "cause": "string"}))
    shutil.rmtree(run.path / "search", ignore_errors=True)
    winners = done.loc[done["winner"], ["condition", "changes"]].to_numpy()
    return {
        name: {tuple(key.split(".", 2)): value for key, value in json.loads(changes).items()}
        for name, changes in winners
    }


def _drain(
    active: deque[ConditionSearch], dispatcher: Dispatcher, progress: Callable[[int], None]
) -> None:
    owners: dict[Work, ConditionSearch] = {}

    def take(device: str, slots: Slots) -> Work | None:
        if device == "cuda" and slots["cpu"]:  # a trial has too few seeds to gain from a GPU
            return None
        for searching in list(active):
            if work := searching.take():
                owners[work] = searching
                progress(not searching.running[work].rows)
                return work
            if searching.finished is not None:
                active.remove(searching)
        return None

    for work, news, _ in dispatcher.drain(take):
        if isinstance(news, Failure):
            if news.kind != "error":
                raise IncompleteRun(
                    f"A trial of the search for '{work.job.condition.name}' failed: {news.cause}"
                )
            owners.pop(work).conclude(work, news)
        elif news.learners is not None:
            owners.pop(work).conclude(work, None)
        elif news.checkpoint:
            owners[work].checkpoint(work)


def _failed(cause: str) -> Population:
    return {"cause": np.frombuffer(cause.encode() or b"?", np.uint8), "steps": np.zeros(1)}
