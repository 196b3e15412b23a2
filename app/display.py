"""What the terminal shows of a run."""

import datetime
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from slotlab.bars import Show
from slotlab.reports import wording
from slotlab.reports.findings import Findings
from slotlab.reports.preview import leading_tables
from slotlab.reports.sections.generalisation.verdicts import reach, verdicts
from slotlab.reports.store.names import shown_path
from slotlab.reports.tables.table import Cell

if TYPE_CHECKING:
    from slotlab.studies.execution.dispatch import JobUpdate
    from slotlab.studies.work import Work


def console(*, quiet: bool = False, stderr: bool = False) -> Console:
    """A console that prints users' text without markup, and never breaks a path across lines."""
    return Console(
        quiet=quiet, stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


class Totals(NamedTuple):
    finished: int = 0
    solved: int = 0
    work: float = 0.0  # finished learners, and the others by how near they are to the cap


def _total(totals: list[Totals]) -> Totals:
    return Totals._make(map(sum, zip(*totals, strict=True)))


class ProgressDisplay:
    """Seeds done, share solved and time left."""

    def __init__(self, show: Show, total: int) -> None:
        self.show, self.total = show, total
        self.jobs: dict[Work, Totals] = {}  # those that are running
        self.saved = Totals()
        self.first: tuple[float, float] | None = None  # the time and work of the first news

    def update(self, news: "JobUpdate") -> None:
        now = time.monotonic()
        progress: Any = news.progress
        self.jobs[news.work] = Totals(progress.finished, progress.solved, news.work.done(progress))
        if progress.learners is not None:
            self.saved = _total([self.saved, self.jobs.pop(news.work)])
        self.jobs = {work: totals for work, totals in self.jobs.items() if not work.withdrawn}
        finished, solved, work = _total([self.saved, *self.jobs.values()])

        text = f"{finished:,}/{self.total:,} seeds done"
        if solved:
            text += f", {solved / self.total:.0%} solved"
        self.first = self.first or (now, work)
        if work > self.first[1] and finished < self.total:
            left = (now - self.first[0]) * (self.total - work) / (work - self.first[1])
            text += f", about {datetime.timedelta(seconds=round(left))} left"
        self.show(work if finished == self.total else min(work, self.total - 0.01), text)


def print_summary(
    screen: Console, findings: Findings, report: Path, folder: Path | None = None
) -> None:
    if screen.is_jupyter:  # the result shows all this itself
        screen.print(f"Report: {shown_path(report)}")
        return
    shown = ("Condition", "Met", "Median", "Solved", "Test", "Final", "All", "Last", "Stored")
    for table in leading_tables(findings):
        _print_table(screen, table.rows, (*shown, "Training", "Divergence", "Trapped", "Fixation"))
    lines = filter(None, [wording.partial(findings.runs), *wording.answer(findings)])
    screen.print("\n".join(lines), soft_wrap=False)
    screen.print(f"\nReport: {shown_path(report)}")
    if folder:
        screen.print(f"Curves: slotlab board {shlex.quote(shown_path(folder))}")


def print_verdicts(screen: Console, findings: Findings, report: Path, folder: Path) -> None:
    _print_table(screen, verdicts(findings)[0].rows, ("Condition", "Solved", "Not", "Median"))
    screen.print(f"{reach(findings.verdicts)} That is no proof.", soft_wrap=False)
    screen.print(
        f"\nVerdicts: {shown_path(folder / 'verdicts.parquet')}\nReport: {shown_path(report)}"
    )


def _print_table(screen: Console, rows: list[dict[str, Cell]], shown: tuple[str, ...]) -> None:
    headings = [heading for heading in rows[0] if heading.startswith(shown)]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        words = [*heading.split(), *(row[heading].text for row in rows)]
        table.add_column(heading, justify="right", width=max(map(len, words)))
    for row in rows:
        name = ", ".join(filter(None, row[headings[0]]))
        counts = (row[key].aside for key in ("Seeds", "Weights") if key in row and row[key].aside)
        name += "".join(f" ({diverged})" for diverged in counts)
        table.add_row(name, *(row[heading].text for heading in headings[1:]))
    screen.print(table, soft_wrap=False)
