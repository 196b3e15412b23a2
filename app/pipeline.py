"""From a checked study to a finished run folder."""

import contextlib
import functools
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from slotlab.bars import bar, counting
from slotlab.display import ProgressDisplay, console, print_summary
from slotlab.engine.backend import Backend
from slotlab.live_board import LiveBoard
from slotlab.reports.board import Board
from slotlab.reports.findings import Findings
from slotlab.reports.page import write_report
from slotlab.reports.store.atomic import atomic_write
from slotlab.reports.store.errors import FolderError
from slotlab.runs import Run
from slotlab.studies.cluster import cores
from slotlab.studies.code.trust import importing_environments
from slotlab.studies.code.user_code import references_in
from slotlab.studies.config.study import Study
from slotlab.studies.config.tables.table_files import table_path
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.errors import IncompleteRun
from slotlab.studies.execution.dispatch import Dispatcher, JobUpdate, LocalPool, Pool
from slotlab.studies.execution.estimate import check_room
from slotlab.studies.execution.examples import save_examples
from slotlab.studies.execution.runner import train
from slotlab.studies.execution.seed_queue import SeedQueue
from slotlab.studies.execution.tune import TunePool
from slotlab.studies.jobs import choose_backends
from slotlab.studies.memory import memory_limit
from slotlab.studies.storage.manifest import record_late_reads, update_manifest
from slotlab.studies.storage.opening import choose_folder, open_store
from slotlab.studies.storage.repair import SET_ASIDE
from slotlab.studies.storage.store import Store
from slotlab.training.verify.settings import Search
from slotlab.verification import write_verdicts

ADVICE = "What finished is saved, and the same command runs the rest."


def run_study(study: Study, out: str | Path | None, tune: TunePool | None, *, quiet: bool) -> Run:
    """Search, train, verify and report. If `tune` is None, training is in this process."""
    folder = choose_folder(study, out)
    screen, warn = console(quiet=quiet), console(stderr=True).print
    pool: Pool = tune or LocalPool(study.resources)
    for name, lines in study.tables.items():
        screen.print("\n  ".join([f"{table_path(name)}: {lines[0]}", *lines[1:]]))
    check_room(study, folder)
    # A user's model is compared with plain torch here, before anything is written.
    now = [each for each in study.conditions if each.has_users_learner or not study.search]
    backends = choose_backends(now, warn)
    if tune and tune.request.address:
        study.resources.check(tune.slots(), "no node of the cluster")
    with open_store(study, folder) as store:
        expected, log = study.provenance if tune else None, folder / "ray.log"
        dispatcher = Dispatcher(pool, warn, expected, functools.partial(record_late_reads, folder))
        try:
            if study.search:
                study = _searched(study, store, dispatcher, screen)
                store = Store(Run(folder))
                backends = choose_backends(study.conditions, warn)
            _train(study, store, backends, dispatcher, screen)
        except IncompleteRun as error:
            if tune:
                atomic_write(log, tune.log())
            where = [f"Ray's log is {log}."] if tune else []
            if tune and (limit := memory_limit()):
                where += [f"{limit}, which may be too little for Ray. Raise it, or use --local."]
            raise IncompleteRun("\n".join([str(error), *where, ADVICE])) from None
        if tune:
            tune.close()
        log.unlink(missing_ok=True)
        for name in ("checkpoints", SET_ASIDE):
            shutil.rmtree(folder / name, ignore_errors=True)
        save_examples(run := Run(folder), study.conditions, backends)
        verifiable = sum(build_task(condition.task).has_rule for condition in study.conditions)
        if study.verify is not None and len(run.read("verdicts")) < 2 * verifiable * len(
            study.seeds
        ):
            threads = cores() if tune else 1
            write_verdicts(run, study.conditions, Search(**study.verify), threads, screen)
        return _publish(run, screen)


def _searched(study: Study, store: Store, dispatcher: Dispatcher, screen: Console) -> Study:
    """Run the search, and return the study with each condition's winning settings."""
    from slotlab.studies.config.search.tuned import tuned_text
    from slotlab.studies.search.session import search

    plan = study.search
    assert plan
    trials = plan.settings.trials * sum(bool(space.ranges) for space in plan.spaces.values())
    screen.print(
        f"{study.name}: a search of {trials:,} trials, of {plan.settings.seeds} seeds each"
    )
    with counting(screen, "trials begun", trials) as progress:
        winners = search(plan, store.run, dispatcher, progress)
    # Winners may be read from the folder, which must not get to name code that the study does not.
    changes = [{".".join(key): value for key, value in won.items()} for won in winners.values()]
    if any(importing_environments(changes)) or {*references_in(changes)} - {
        *references_in(plan.record())
    }:
        raise FolderError(
            f"{store.run.path / 'search.parquet'} names code that the study does not. Delete it, "
            "and the search is made again."
        )
    conditions = [space.condition(winners.get(name, {})) for name, space in plan.spaces.items()]
    atomic_write(store.run.path / "chosen.toml", chosen := study.document(conditions, None))
    update_manifest(store.run.path, {"chosen": chosen})
    atomic_write(store.run.path / "tuned.toml", tuned_text(winners))
    return replace(study, conditions=conditions, search=None)


def _train(
    study: Study,
    store: Store,
    backends: Mapping[str, Backend],
    dispatcher: Dispatcher,
    screen: Console,
) -> None:
    store.tidy(missing := store.missing())
    waiting, planned = sum(map(len, missing.values())), len(study.seeds) * len(missing)
    saved = f", {planned - waiting:,} of them already saved" if waiting < planned else ""
    screen.print(f"{study.name}: {planned:,} learners{saved}, in {store.run.shown}")
    live = LiveBoard(Board(store.run))
    with bar(screen, waiting) as show:
        display = ProgressDisplay(show, waiting)

        def watch(news: JobUpdate) -> None:
            display.update(news)
            with contextlib.suppress(OSError):  # a full disk will stop the next save
                live.update(news)

        pool = dispatcher.pool
        queue = SeedQueue(
            study,
            backends,
            missing,
            store,
            equally_fast=pool.equally_fast,
            one_process=pool.one_process,
        )
        train(queue, store, dispatcher, watch)


def _publish(run: Run, screen: Console) -> Run:
    Board(run).write_all()
    findings = Findings([run])
    print_summary(screen, findings, write_report(findings, run.path), run.path)
    return run
