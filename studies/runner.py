"""Trains the seeds that a run folder lacks, in this process or on Ray Tune."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from slotlab.reports.folder import COLUMNS, spelt_ranges
from slotlab.studies.errors import IncompleteRun
from slotlab.studies.jobs import Job, cores, make_jobs
from slotlab.studies.store import Store, as_table, write_table
from slotlab.studies.tune import run_on_tune
from slotlab.training.backends import Backend
from slotlab.training.block import Progress
from slotlab.training.generalisation.references import references
from slotlab.training.surfaces import surfaces
from slotlab.training.traces import trace


@dataclass(frozen=True)
class News:
    """What a job has just reported. The tables hold its new rows."""

    job: Job
    progress: Progress
    tables: dict[str, pa.Table]


def train(
    store: Store,
    backends: dict[str, Backend],
    *,
    local: bool,
    address: str | None,
    watch: Callable[[News], None],
) -> None:
    """Save each block as it finishes. Raises `IncompleteRun` if any seed is then missing."""
    workers, log = 1 if local else cores(), store.run.path / "ray.log"
    jobs = make_jobs(store.study, backends, store.missing(), workers)
    source = _run_here(jobs) if local or not jobs else run_on_tune(jobs, workers, address, log)
    held: dict[int, list[News]] = defaultdict(list)
    causes = []
    try:
        with contextlib.closing(source):
            for number, progress in source:
                job = jobs[number]
                if isinstance(progress, str):
                    causes.append(f"A trial of '{job.condition.name}' failed: {progress}")
                    held.pop(number, None)
                    continue
                tables = {
                    n: as_table(n, job.condition.name, progress.tables.get(n)) for n in COLUMNS
                }
                held[number].append(news := News(job, progress, tables))
                if progress.learners is not None:
                    store.save(job, [part.tables for part in held.pop(number)], progress.learners)
                watch(news)
    except IncompleteRun as error:
        causes.append(str(error))
    finally:
        store.merge()

    if missing := describe_missing(store.missing()):
        where = [f"Ray's log is {log}."] if log.exists() else []
        advice = "What finished is saved, and the same command runs the rest."
        raise IncompleteRun("\n".join([*list(dict.fromkeys(causes))[:5], missing, *where, advice]))
    log.unlink(missing_ok=True)
    _save_traces(store)


def describe_missing(missing: dict[str, list[int]]) -> str:
    return "\n".join(
        f"Missing from '{name}': seeds {spelt_ranges(seeds)}"
        for name, seeds in missing.items()
        if seeds
    )


def _run_here(jobs: Sequence[Job]) -> Generator[tuple[int, Progress | str]]:
    for number, job in enumerate(jobs):
        try:
            for progress in job.run():
                yield number, progress
        except Exception as error:
            yield number, str(error) if isinstance(error, ValueError) else repr(error)


def _save_traces(store: Store) -> None:
    """Trace each condition's median learner, by time to solve: a typical one, not the best.

    It is one of those whose slots were analysed, so that its trace and its roles can be compared.
    """
    ranked = store.run.results.sort_values(["epochs_to_solved", "test_loss", "seed"])
    by_condition, frames = dict(iter(ranked.groupby("condition"))), defaultdict(list)
    compared: dict[str, list[pd.DataFrame]] = {}
    for condition in store.study.conditions:
        recipe, own = condition.recipe(), by_condition[condition.name]
        if own["units_used"].notna().any():
            own = own[own["seed"] < recipe.analysed.stop]
        seed, units = map(int, own[["seed", "units"]].iloc[(len(own) - 1) // 2])
        with condition.blamed():
            learner = store.run.learners(condition.name, seed)
            recipe = recipe.fitted(learner)
            tables = {
                "traces": trace(recipe.learner.module(learner, 0), recipe),
                "surfaces": surfaces(recipe, learner, units),
            }
        if recipe.phases:  # its empty places have nothing to show
            traced = tables["traces"]
            shown = (traced["activation"] != "hidden") | (traced["unit"] <= units)
            tables["traces"] = {key: column[shown] for key, column in traced.items()}
        for name, columns in tables.items():
            if columns:
                frames[name].append(
                    pd.DataFrame({"condition": condition.name, "seed": seed, **columns})
                )
        key = json.dumps([condition.task, condition.withhold, condition.suites])
        if condition.suites and key not in compared:
            compared[key] = list(map(pd.DataFrame, references(recipe.machine, recipe.tests.suites)))
        frames["references"] += [f.assign(condition=condition.name) for f in compared.get(key, [])]
    for name, own_frames in frames.items():
        if own_frames:
            write_table(store.run, name, pd.concat(own_frames))
