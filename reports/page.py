"""Writes the report: one HTML file that needs no network, with its figures and tables beside it."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import altair as alt
import jinja2
import pandas as pd
import vl_convert

from slotlab.reports import wording
from slotlab.reports.errors import FolderError
from slotlab.reports.figures import FIGURES
from slotlab.reports.figures.figure import Figure
from slotlab.reports.findings import Findings
from slotlab.reports.folder import default_folders

VEGA_LITE = alt.VEGALITE_VERSION.rpartition(".")[0]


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
    sections = {
        section: [_export(figure, folder) for draw in drawers for figure in draw(findings)]
        for section, drawers in FIGURES.items()
    }
    settings = pd.DataFrame.from_dict(findings.settings, orient="index", dtype=object)
    _write_csv(findings.summary, folder / "tables" / "conditions.csv")
    _write_csv(settings.reset_index(names="condition"), folder / "tables" / "settings.csv")
    if not findings.contrasts.empty:
        _write_csv(findings.contrasts, folder / "tables" / "contrasts.csv")

    studies = [run.study for run in findings.runs]
    shared, own = wording.settings_tables(findings)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = templates.get_template("page.html.jinja").render(
        findings=findings,
        name=" · ".join(dict.fromkeys(study["name"] for study in studies)),
        question=" ".join(dict.fromkeys(study["question"] for study in studies)).strip(),
        answer=wording.answer(findings),
        assumptions=list(dict.fromkeys(line for study in studies for line in study["assumptions"])),
        conditions=wording.condition_table(findings),
        contrasts=wording.contrast_table(findings),
        figures=sections,
        shared_settings=shared,
        own_settings=own,
        vega=vl_convert.javascript_bundle(vl_version=VEGA_LITE).replace("</script", r"<\/script"),  # type: ignore[call-arg]
    )
    path = folder / "report.html"
    path.write_text(page, encoding="utf-8")
    return path


def _export(figure: Figure, folder: Path) -> dict[str, Any]:
    specification = figure.specification()
    svg = vl_convert.vegalite_to_svg(specification, vl_version=VEGA_LITE, allowed_base_urls=[])
    (folder / "figures" / f"{figure.name}.svg").write_text(svg, encoding="utf-8")
    (folder / "figures" / f"{figure.name}.pdf").write_bytes(vl_convert.svg_to_pdf(svg))
    _write_csv(figure.data, folder / "tables" / f"{figure.name}.csv")
    still = base64.b64encode(svg.encode()).decode()
    return {"title": figure.title, "caption": figure.caption, "spec": specification, "still": still}


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""

    def inert(cell: Any) -> Any:
        return (
            "'" + cell
            if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
            else cell
        )

    texts = table.select_dtypes(exclude=["number", "bool"])
    table.assign(**{name: texts[name].map(inert) for name in texts.columns}).to_csv(
        path, index=False
    )
