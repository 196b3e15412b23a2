"""From a checked study to a finished run folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from slotlab.display import ProgressDisplay, console, counting, print_summary, print_verdicts
from slotlab.live_board import LiveBoard
from slotlab.reports.board import Board
from slotlab.reports.errors import FolderError
from slotlab.reports.findings import Findings
from slotlab.reports.page import write_report
from slotlab.runs import Run
from slotlab.studies.jobs import choose_backends, cores
from slotlab.studies.runner import News, train
from slotlab.studies.settings import resolved, settings_of
from slotlab.studies.store import choose_folder, locked, open_store
from slotlab.studies.study import Study
from slotlab.studies.verifying import verify
from slotlab.training.verify.settings import Search


def run_study(
    study: Study, out: str | Path | None, *, local: bool, address: str | None, quiet: bool
) -> Run:
    folder = choose_folder(study, out)
    screen: Console = console(quiet=quiet)
    backends = choose_backends(study, console(stderr=True).print)
    with open_store(study, folder) as store:
        missing = store.missing()
        waiting, planned = sum(map(len, missing.values())), len(study.seeds) * len(missing)
        saved = f", {planned - waiting:,} of them already saved" * (waiting < planned)
        screen.print(f"{study.name}: {planned:,} learners{saved}, in {folder}")

        live = LiveBoard(Board(store.run))
        with ProgressDisplay(screen, missing) as display:

            def watch(news: News) -> None:
                display.update(news)
                live.update(news)

            train(store, backends, local=local, address=address, watch=watch)

        if study.verify is not None and (waiting or store.run.read("verdicts").empty):
            _verify(Run(folder), Search(**study.verify), 1 if local else cores(), screen)
        return _publish(Run(folder), screen, verdicts=False)


def verify_run(run: Run, changes: Mapping[str, Any], *, quiet: bool) -> None:
    search = Search(**resolved(run.study.get("verify", {}) | dict(changes), settings_of(Search)))
    if run.results.empty:
        raise FolderError(f"{run.path} holds no results yet.")
    with locked(run.path):
        _verify(Run(run.path), search, cores(), screen := console(quiet=quiet))
        _publish(Run(run.path), screen, verdicts=True)


def _verify(run: Run, search: Search, threads: int, screen: Console) -> None:
    with counting(screen, "learners verified", len(run.results)) as progress:
        verify(run, search, threads, progress)


def _publish(run: Run, screen: Console, *, verdicts: bool) -> Run:
    Board(run).write_all()
    findings = Findings([run])
    report = write_report(findings, run.path)
    (print_verdicts if verdicts else print_summary)(screen, findings, report, run.path)
    return run
