"""What the terminal shows of a run."""

import contextlib
import datetime
import functools
import shlex
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn
from rich.table import Table

from slotlab.reports import wording
from slotlab.reports.findings import Findings
from slotlab.reports.folder import shown_path
from slotlab.reports.tables.conditions import conditions
from slotlab.reports.tables.metrics import metrics
from slotlab.reports.tables.retention import retention
from slotlab.reports.tables.table import Cell
from slotlab.reports.tables.verdicts import reach, verdicts

if TYPE_CHECKING:
    from slotlab.studies.dispatch import News

SECONDS_BETWEEN_LINES = 10  # in a log file, where a bar cannot be redrawn


def console(*, quiet: bool = False, stderr: bool = False) -> Console:
    """It prints users' text as it is, and never breaks a path across lines."""
    return Console(
        quiet=quiet, stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


class Standing(NamedTuple):
    finished: int = 0
    solved: int = 0
    work: float = 0.0  # finished learners, and the others by how near they are to the cap


class ProgressDisplay:
    """Seeds done, share solved and time left."""

    def __init__(self, screen: Console, missing: dict[str, list[int]]) -> None:
        self.screen, self.total = screen, sum(map(len, missing.values()))
        self.jobs: dict[tuple[str, int], Standing] = {}
        self.overall = Standing()
        self.first: tuple[float, float] | None = None  # the time and work of the first news
        self.next_line = 0.0
        self.animated = _animated(screen)
        columns = SpinnerColumn(), BarColumn(24), TextColumn("{task.description}")
        self.bar = Progress(*columns, console=screen, refresh_per_second=4)
        self.task = self.bar.add_task("starting", total=self.total)

    def __enter__(self) -> Self:
        if self.animated and self.total:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.animated and self.total:
            self.bar.stop()

    def update(self, news: "News") -> None:
        job, now = news.work.job, time.monotonic()
        progress: Any = news.progress
        running = (len(job.seeds) - progress.finished) * progress.mean_epoch
        work = progress.finished + running / job.condition.training["max_epochs"]
        new = Standing(progress.finished, progress.solved, work)
        key = job.condition.name, job.seeds[0]
        changes = zip(self.overall, new, self.jobs.get(key, Standing()), strict=True)
        self.overall, self.jobs[key] = Standing._make(t + n - o for t, n, o in changes), new
        finished, solved, work = self.overall

        text = f"{finished:,}/{self.total:,} seeds done"
        text += f", {solved / self.total:.0%} solved" * bool(solved)
        self.first = self.first or (now, work)
        if work > self.first[1] and finished < self.total:
            left = (now - self.first[0]) * (self.total - work) / (work - self.first[1])
            text += f", about {datetime.timedelta(seconds=round(left))} left"
        self.bar.update(self.task, completed=work, description=text)
        if not self.animated and (now >= self.next_line or finished == self.total):
            self.screen.print(text)
            self.next_line = now + SECONDS_BETWEEN_LINES


@contextlib.contextmanager
def counting(screen: Console, what: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar, if the screen can redraw one. The function moves it on."""
    columns = SpinnerColumn(), BarColumn(24), MofNCompleteColumn(), TextColumn(what)
    with Progress(*columns, console=screen, disable=not _animated(screen)) as bar:
        yield functools.partial(bar.advance, bar.add_task(what, total=total))


def print_summary(
    screen: Console, findings: Findings, report: Path, folder: Path | None = None
) -> None:
    tables = (
        retention(findings) if findings.sequential else metrics(findings) + conditions(findings)
    )
    shown = ("Condition", "Met", "Median", "Solved", "Test", "Final", "All", "Last", "Stored")
    for table in tables:
        _print_table(screen, table.rows, (*shown, "Training", "Divergence", "Trapped"))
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


def _animated(screen: Console) -> bool:
    return (screen.is_terminal or screen.is_jupyter) and not screen.quiet


def _print_table(screen: Console, rows: list[dict[str, Cell]], shown: tuple[str, ...]) -> None:
    headings = [heading for heading in rows[0] if heading.startswith(shown)]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(headings[0], overflow="fold")
    for heading in headings[1:]:
        words = [*heading.split(), *(row[heading].text for row in rows)]
        table.add_column(heading, justify="right", width=max(map(len, words)))
    for row in rows:
        name = ", ".join(filter(None, row[headings[0]]))
        table.add_row(name, *(row[heading].text for heading in headings[1:]))
    screen.print(table, soft_wrap=False)
