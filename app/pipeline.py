"""From a checked study to a finished run folder."""

from pathlib import Path

from rich.console import Console

from slotlab.display import ProgressDisplay, console, print_summary
from slotlab.live_board import LiveBoard
from slotlab.reports.board import Board
from slotlab.reports.findings import Findings
from slotlab.reports.folder import Run
from slotlab.reports.page import write_report
from slotlab.studies.jobs import choose_backends
from slotlab.studies.runner import News, train
from slotlab.studies.store import choose_folder, open_store
from slotlab.studies.study import Study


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

        board = Board(store.run)
        live = LiveBoard(board)
        with ProgressDisplay(screen, missing) as display:

            def watch(news: News) -> None:
                display.update(news)
                live.update(news)

            train(store, backends, local=local, address=address, watch=watch)

        board.write_all()
        findings = Findings([Run(folder)])
        report = write_report(findings, folder)
    print_summary(screen, findings, report, folder)
    return findings.runs[0]
