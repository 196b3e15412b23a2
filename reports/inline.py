"""A run's summary and first charts, as a notebook shows them. It has no script."""

import itertools

from slotlab.reports import wording
from slotlab.reports.figures import FIGURES
from slotlab.reports.findings import Findings, counted_seeds
from slotlab.reports.folder import Run
from slotlab.reports.page import template
from slotlab.reports.tables import leading_tables

MOST_FIGURES = 4


def inline(run: Run) -> str:
    if not any(counted_seeds(run).values()):
        answer, tables, figures = [], [], []
    else:
        findings = Findings([run])
        answer, tables = wording.answer(findings), leading_tables(findings)
        sections = ["conditions", "retention" if findings.sequential else "learning", "contrasts"]
        drawn = (own for key in sections for draw in FIGURES[key] for own in draw(findings))
        figures = list(itertools.islice(drawn, MOST_FIGURES))
    return template("inline.html.jinja").render(
        run=run,
        answer=filter(None, [wording.partial([run]), *answer]),
        tables=tables,
        figures=figures,
    )
