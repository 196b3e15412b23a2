"""A run's summary and first charts, as a notebook shows them. It has no script."""

import itertools

from slotlab.reports import wording
from slotlab.reports.figures import FIGURES
from slotlab.reports.findings import Findings, counted_seeds
from slotlab.reports.gallery import Gallery
from slotlab.reports.page import template
from slotlab.reports.store.folder import Run
from slotlab.reports.tables import leading_tables

MOST_FIGURES = 4


def inline(run: Run) -> str:
    gallery = Gallery()
    if not any(counted_seeds(run).values()):
        answer, tables, figures = [], [], []
    else:
        findings = Findings([run])
        answer, tables = wording.answer(findings), leading_tables(findings)
        sections = ["conditions", "retention" if findings.sequential else "learning", "contrasts"]
        makers = (make for key in sections for make in FIGURES[key])
        made = (figure for make in makers for figure in gallery.made(make, findings))
        figures = list(map(gallery.embedded, itertools.islice(made, MOST_FIGURES)))
    return template("inline.html.jinja").render(
        run=run,
        answer=filter(None, [wording.partial([run]), *answer, *gallery.problems()]),
        tables=tables,
        figures=figures,
    )
