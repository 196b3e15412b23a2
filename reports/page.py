"""Writes the report: one HTML file that needs no network, with its figures and tables beside it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from slotlab.reports import wording
from slotlab.reports.caveats import accuracy_note
from slotlab.reports.figures import FIGURES
from slotlab.reports.figures.drawing import DrawingError, to_pdf
from slotlab.reports.figures.figure import Figure
from slotlab.reports.figures.traces import MOST_CONDITIONS
from slotlab.reports.findings import Findings
from slotlab.reports.gallery import Failure, Gallery
from slotlab.reports.script import vega_script
from slotlab.reports.store.atomic import atomic_write
from slotlab.reports.store.errors import FolderError
from slotlab.reports.store.folder import Run
from slotlab.reports.store.names import default_folders
from slotlab.reports.tables import TABLES
from slotlab.reports.tables.latex import latex
from slotlab.reports.tables.settings import shared_settings

HEADINGS = {
    "differences": "How the runs differ",
    "conditions": "Conditions",
    "contrasts": "Contrasts",
    "search": "The search for settings",
    "heads": "The heads",
    "verdicts": "Was the rule learnt?",
    "suites": "Test suites",
    "relearning": "Relearning",
    "stages": "Stages and growth",
    "retention": "Forgetting and transfer",
    "cascades": "Cascades and decision surfaces",
    "course": "During learning",
    "learning": "Learning",
    "slots": "What the slots do",
    "traces": "Inside the median learners",
}
FIRST_OF_STREAMS = ("differences", "retention", "contrasts")


def report_folder(runs: Sequence[Path], out: Path | None) -> Path:
    """A run's own folder; for a comparison, a new one. Only an earlier report is ever replaced."""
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
    for part in ("figures", "tables"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    tables = {
        section: [table for make in makers for table in make(findings)]
        for section, makers in TABLES.items()
    }
    for section, own in tables.items():
        for table in own:
            _write_csv(table.data, folder / "tables" / f"{table.name}.csv")
            if table.rows:
                title = table.title or HEADINGS.get(section, "Settings")
                atomic_write(folder / "tables" / f"{table.name}.tex", latex(table, title))
    gallery = Gallery()
    sections = _export_all(findings, folder, gallery)

    headings = {k: text for k, text in HEADINGS.items() if tables.get(k) or sections.get(k)}
    if findings.sequential:  # what was kept comes first, and the time to solve later
        headings = {k: headings[k] for k in FIRST_OF_STREAMS if k in headings} | headings
        if not findings.untimed:
            headings["conditions"] = "Time to know every task"
    studies = [run.study for run in findings.runs]
    page = render(
        "page.html.jinja",
        findings=findings,
        name=" · ".join(dict.fromkeys(study["name"] for study in studies)),
        question=" ".join(dict.fromkeys(study["question"] for study in studies)).strip(),
        partial=wording.partial(findings.runs),
        answer=wording.answer(findings),
        problems=gallery.problems(),
        accuracy_note=accuracy_note(findings).strip(),
        assumptions=list(dict.fromkeys(line for study in studies for line in study["assumptions"])),
        headings=headings,
        most_traced=MOST_CONDITIONS,
        tables=tables,
        figures=sections,
        shared_settings=shared_settings(findings),
    )
    atomic_write(path := folder / "report.html", page)
    gallery.warn()
    return path


def write_placeholder(runs: Sequence[Run], folder: Path) -> Path:
    """The report of a partial run in which nothing can be estimated yet."""
    for part in ("figures", "tables"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    name = " · ".join(dict.fromkeys(run.study["name"] for run in runs))
    page = render("placeholder.html.jinja", name=name, partial=wording.partial(runs))
    atomic_write(path := folder / "report.html", page)
    return path


def render(name: str, /, **content: Any) -> str:
    return template(name).render(vega=vega_script(), **content)


def template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template(name)


def _export_all(findings: Findings, folder: Path, gallery: Gallery) -> dict[str, list[Any]]:
    """By section. vl-convert has its own process, so it draws a figure while the next is made."""
    drawer = ThreadPoolExecutor(1)
    try:
        pending = {
            section: [
                drawer.submit(_export, figure, folder, gallery)
                for make in makers
                for figure in gallery.made(make, findings)
            ]
            for section, makers in FIGURES.items()
        }
        return {section: [each.result() for each in queue] for section, queue in pending.items()}
    finally:
        drawer.shutdown(cancel_futures=True)


def _export(figure: Figure, folder: Path, gallery: Gallery) -> dict[str, Any]:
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
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""

    def inert(cell: Any) -> Any:
        return (
            "'" + cell
            if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
            else cell
        )

    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{name: texts[name].map(inert) for name in texts.columns})
    atomic_write(path, table.to_csv(index=False))
