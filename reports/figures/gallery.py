"""Draws a page's figures. One that cannot be drawn is reported, and costs nothing else."""

import base64
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from slotlab.reports.figures.drawing import DrawingError
from slotlab.reports.figures.figure import Figure
from slotlab.reports.findings import Findings
from slotlab.reports.store.errors import FolderError

LOG = logging.getLogger("slotlab.reports")
MOST_NAMED = 3


class Failure(NamedTuple):
    what: str
    why: str


class Gallery:
    def __init__(self) -> None:
        self.failures: list[Failure] = []

    def made(
        self, makers: Iterable[Callable[[Findings], list[Figure]]], findings: Findings
    ) -> Iterator[Figure]:
        """The figures that these functions make. One that fails is recorded, and gives none."""
        for make in makers:
            try:
                yield from [figure for figure in make(findings) if figure.specification]
            except FolderError:
                raise
            except Exception as error:
                what = make.__name__.replace("_", " ").capitalize()
                self.failures.append(Failure(what, f"{type(error).__name__}: {error}"))

    def embedded(self, figure: Figure) -> dict[str, Any]:
        """What a page needs of a figure. If it could not be drawn, it has no `still`."""
        about = {"title": figure.title, "caption": figure.caption, "spec": figure.specification}
        try:
            image = base64.b64encode(figure.svg.encode()).decode()
        except DrawingError as error:
            self.failures.append(Failure(figure.title, str(error)))
            return about | {"still": "", "problem": str(error)}
        return about | {"still": f"data:image/svg+xml;base64,{image}", "problem": ""}

    def problems(self, most_named: int | None = None) -> list[str]:
        """The failures, as one sentence for each cause."""
        by_cause: dict[str, list[str]] = {}
        for what, why in self.failures:
            by_cause.setdefault(why, []).append(what)
        return [
            f"Could not draw {_listed(titles, most_named)}: {why.rstrip('.')}."
            for why, titles in by_cause.items()
        ]

    def warn(self) -> None:
        """Log the failures, which go to standard error unless the program has set up logging."""
        for problem in self.problems(MOST_NAMED):
            LOG.warning("%s No result is lost, and `slotlab report` tries again.", problem)


def _listed(titles: Iterable[str], most: int | None) -> str:
    quoted = [f"“{title}”" for title in titles]
    rest = len(quoted[most:]) if most else 0
    return ", ".join(quoted[:most]) + (f" and {rest:,} more" if rest else "")
