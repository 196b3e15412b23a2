"""The report's tables. Each is a function from findings to as many tables as apply."""

from collections.abc import Callable

from slotlab.reports.findings import Findings
from slotlab.reports.tables.conditions import conditions
from slotlab.reports.tables.context import context
from slotlab.reports.tables.contrasts import contrasts
from slotlab.reports.tables.costs import costs
from slotlab.reports.tables.differences import differences
from slotlab.reports.tables.growth import growth
from slotlab.reports.tables.metrics import data_read, extra_heads, metrics
from slotlab.reports.tables.plateaus import plateaus
from slotlab.reports.tables.published import published
from slotlab.reports.tables.relearning import relearning
from slotlab.reports.tables.retention import retention, transfer
from slotlab.reports.tables.search import importances, winners
from slotlab.reports.tables.settings import settings, stages
from slotlab.reports.tables.sharing import sharing
from slotlab.reports.tables.sizes import sizes
from slotlab.reports.tables.streaks import streaks
from slotlab.reports.tables.suites import audit, size_by_strings, suites
from slotlab.reports.tables.table import Table
from slotlab.reports.tables.verdicts import verdicts

# By the section of the page in which they stand.
TABLES: dict[str, list[Callable[[Findings], list[Table]]]] = {
    "differences": [differences],
    "conditions": [metrics, conditions, streaks, published, sizes],
    "search": [winners, importances],
    "contrasts": [contrasts],
    "verdicts": [verdicts],
    "suites": [suites, size_by_strings, audit],
    "relearning": [relearning],
    "retention": [retention, transfer],
    "stages": [costs, growth],
    "course": [context, plateaus],
    "heads": [extra_heads, sharing],
    "settings": [data_read, settings, stages],
}


def leading_tables(findings: Findings) -> list[Table]:
    """Those that a terminal or a notebook shows."""
    return retention(findings) if findings.sequential else metrics(findings) + conditions(findings)
