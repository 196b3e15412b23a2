"""A progress bar, for a terminal, a notebook or a log file."""

import contextlib
import html
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

SECONDS_BETWEEN = {"notebook": 0.25, "log": 10}

Show = Callable[[float, str], None]  # how much is done, and the words beside the bar


@contextlib.contextmanager
def bar(screen: Console, total: int) -> Iterator[Show]:
    if screen.quiet or not total:
        yield lambda done, text: None
    elif screen.is_jupyter:  # rich's bar would need ipywidgets
        from IPython.display import HTML, display

        def drawn(done: float, text: str) -> object:
            return HTML(
                f'<progress max="{total}" value="{done:.2f}"></progress> {html.escape(text)}'
            )

        place = display(drawn(0, "starting"), display_id=True)
        yield _throttled(lambda done, text: place.update(drawn(done, text)), total, "notebook")
    elif screen.is_terminal:
        columns = SpinnerColumn(), BarColumn(24), TextColumn("{task.description}")
        with Progress(*columns, console=screen, refresh_per_second=4) as progress:
            task = progress.add_task("starting", total=total)
            yield lambda done, text: progress.update(task, completed=done, description=text)
    else:
        yield _throttled(lambda done, text: screen.print(text), total, "log")


@contextlib.contextmanager
def counting(screen: Console, what: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar that counts to `total`. It yields a function that advances the count."""
    done = 0

    def advance(more: int) -> None:
        nonlocal done
        done += more
        show(done, f"{done:,}/{total:,} {what}")

    with bar(screen, total) as show:
        yield advance


def _throttled(show: Show, total: int, where: str) -> Show:
    due = 0.0

    def throttled(done: float, text: str) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due or done > total - 1e-6:
            show(done, text)
            due = now + SECONDS_BETWEEN[where]

    return throttled
