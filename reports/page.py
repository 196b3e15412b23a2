"""Writes the report: one HTML file that needs no network, with its figures and tables beside it."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from slotlab.reports import wording
from slotlab.reports.figures.drawing import DrawingError, to_pdf
from slotlab.reports.figures.figure import Figure
from slotlab.reports.figures.gallery import Failure, Gallery
from slotlab.reports.figures.script import vega_script
from slotlab.reports.findings import Findings
from slotlab.reports.section import Heading, Notes
from slotlab.reports.sections import sections_for
from slotlab.reports.store.atomic import atomic_write
from slotlab.reports.store.errors import FolderError
from slotlab.reports.store.folder import Run
from slotlab.reports.store.names import default_folders
from slotlab.reports.tables.latex import latex
from slotlab.reports.tables.table import Table
from slotlab.reports.templates import template


@dataclass
class Chapter:
    """What the sections under one heading put on the page."""

    tables: list[Table] = field(default_factory=list)
    figures: list[Future[dict[str, Any]]] = field(default_factory=list)
    notes: list[Notes] = field(default_factory=list)

    @property
    def drawn(self) -> list[dict[str, Any]]:
        return [figure.result() for figure in self.figures]


def report_folder(runs: Sequence[Path], out: Path | None) -> Path:
    """Where to write: a run's folder, or a new one for a comparison. Other data is refused."""
    if out is None:
        fresh = (folder for folder in default_folders("comparison") if not folder.exists())
        return runs[0] if len(runs) == 1 else next(fresh)
    if out.exists() and [run.resolve() for run in runs] != [out.resolve()]:
        held = {path.name for path in out.iterdir()} if out.is_dir() else {out.name}
        if held not in (set(), {"report.html", "figures", "tables"}):
            raise FolderError(
                f"{out} holds other data, and was left as it is. Choose another --out."
            )
    return out


def write_report(findings: Findings, folder: Path) -> Path:
    """Write `report.html`, `figures/` and `tables/` in the folder, and return the page's path."""
    gallery = Gallery()
    chapters = _export_sections(findings, _prepared(folder), gallery)
    page = render(
        "page.html.jinja",
        findings=findings,
        name=_name(findings.runs),
        question=wording.question(findings),
        partial=wording.partial(findings.runs),
        answer=wording.answer(findings),
        problems=gallery.problems(),
        chapters={head: each for head, each in chapters.items() if each.tables or each.figures},
    )
    atomic_write(path := folder / "report.html", page)
    gallery.warn()
    return path


def write_placeholder(runs: Sequence[Run], folder: Path) -> Path:
    """The report of a partial run in which nothing can be estimated yet."""
    page = render("placeholder.html.jinja", name=_name(runs), partial=wording.partial(runs))
    atomic_write(path := _prepared(folder) / "report.html", page)
    return path


def render(name: str, /, **content: Any) -> str:
    return template(name).render(vega=vega_script(), **content)


def _name(runs: Sequence[Run]) -> str:
    return " · ".join(dict.fromkeys(run.study["name"] for run in runs))


def _prepared(folder: Path) -> Path:
    for part in ("figures", "tables"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    return folder


def _export_sections(findings: Findings, folder: Path, gallery: Gallery) -> dict[Heading, Chapter]:
    """Write every table's and figure's files. A thread draws one figure while the next is made."""
    chapters: dict[Heading, Chapter] = defaultdict(Chapter)
    drawer = ThreadPoolExecutor(1)
    try:
        for section in sections_for(findings):
            chapter = chapters[section.heading]
            chapter.notes.append(section.notes(findings))
            for table in (table for make in section.tables for table in make(findings)):
                _export_table(table, table.title or section.heading.title, folder)
                chapter.tables.append(table)
            for figure in gallery.made(section.figures, findings):
                chapter.figures.append(drawer.submit(_export_figure, figure, folder, gallery))
        wait([figure for chapter in chapters.values() for figure in chapter.figures])
    finally:
        drawer.shutdown(cancel_futures=True)
    return chapters


def _export_table(table: Table, title: str, folder: Path) -> None:
    _write_csv(table.data, folder / "tables" / f"{table.name}.csv")
    if table.rows:
        atomic_write(folder / "tables" / f"{table.name}.tex", latex(table, title))


def _export_figure(figure: Figure, folder: Path, gallery: Gallery) -> dict[str, Any]:
    """Write a figure's files, and give what the page needs of it."""
    _write_csv(figure.data, folder / "tables" / f"{figure.name}.csv")
    svg, pdf = (folder / "figures" / f"{figure.name}.{kind}" for kind in ("svg", "pdf"))
    for path in (svg, pdf):  # one from an earlier report may show other results
        path.unlink(missing_ok=True)
    embedded = gallery.embedded(figure)
    if embedded["still"]:
        atomic_write(svg, figure.svg)
        try:
            atomic_write(pdf, to_pdf(figure.svg))
        except DrawingError as error:
            gallery.failures.append(Failure(pdf.name, str(error)))
    return embedded


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets an apostrophe."""

    def inert(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
        return "'" + cell if is_formula else cell

    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{name: texts[name].map(inert) for name in texts.columns})
    atomic_write(path, table.to_csv(index=False))
