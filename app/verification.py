"""Verifies a run's learners, with a progress bar."""

from collections.abc import Iterable, Mapping
from typing import Any

from rich.console import Console

from slotlab.bars import counting
from slotlab.display import console, print_verdicts
from slotlab.reports.board import Board
from slotlab.reports.findings import Findings
from slotlab.reports.page import write_report
from slotlab.reports.store.errors import FolderError
from slotlab.reports.store.folder import Run
from slotlab.studies.cluster import cores
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.settings import resolved, settings_of
from slotlab.studies.execution.verifying import verify
from slotlab.studies.storage.opening import locked
from slotlab.studies.storage.saved import saved_condition
from slotlab.training.verify.settings import Search


def verify_run(run: Run, changes: Mapping[str, Any], *, quiet: bool) -> None:
    """Verify a saved run, with these changes to its `[verify]`, and write its report again."""
    search = Search(**resolved(run.study.get("verify", {}) | dict(changes), settings_of(Search)))
    if run.results.empty:
        raise FolderError(f"{run.path} holds no results yet.")
    conditions = [saved_condition(run, name) for name in run.results["condition"].unique()]
    with locked(run.path):
        write_verdicts(Run(run.path), conditions, search, cores(), screen := console(quiet=quiet))
        Board(run := Run(run.path)).write_all()
        findings = Findings([run])
        print_verdicts(screen, findings, write_report(findings, run.path), run.path)


def write_verdicts(
    run: Run, conditions: Iterable[Condition], search: Search, threads: int, screen: Console
) -> None:
    with counting(screen, "learners verified", len(run.results)) as progress:
        verify(run, conditions, search, threads, progress)
