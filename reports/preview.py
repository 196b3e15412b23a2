"""The start of a report, for a terminal or a notebook."""

import itertools

from slotlab.reports import wording
from slotlab.reports.figures.gallery import Gallery
from slotlab.reports.findings import Findings, counted_seeds
from slotlab.reports.sections import sections_for
from slotlab.reports.sections.outcomes.metrics import metrics
from slotlab.reports.sections.outcomes.solving import conditions
from slotlab.reports.sections.stages.retention import retention
from slotlab.reports.store.folder import Run
from slotlab.reports.tables.table import Table
from slotlab.reports.templates import template

MOST_FIGURES = 4


def leading_tables(findings: Findings) -> list[Table]:
    if findings.sequential:
        return retention(findings)
    return (metrics(findings) if findings.untimed else []) + conditions(findings)


def inline(run: Run) -> str:
    """A run's answer, leading tables and first figures, as HTML with no script."""
    gallery = Gallery()
    if not any(counted_seeds(run).values()):
        answer, tables, figures = [], [], []
    else:
        findings = Findings([run])
        answer, tables = wording.answer(findings), leading_tables(findings)
        anchors = ["conditions", "retention" if findings.sequential else "learning", "contrasts"]
        sections = [s for key in anchors for s in sections_for(findings) if s.heading.anchor == key]
        made = gallery.made([make for section in sections for make in section.figures], findings)
        figures = list(map(gallery.embedded, itertools.islice(made, MOST_FIGURES)))
    return template("inline.html.jinja").render(
        run=run,
        answer=filter(None, [wording.partial([run]), *answer, *gallery.problems()]),
        tables=tables,
        figures=figures,
    )
