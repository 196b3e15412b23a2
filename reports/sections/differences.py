"""How the runs of a comparison differ."""

from typing import Any

import pandas as pd

from slotlab.reports.comparison import circumstances, labels_of, lined_up
from slotlab.reports.findings import Findings
from slotlab.reports.section import Heading, Section
from slotlab.reports.sections.settings import texts_of
from slotlab.reports.tables.table import Cell, Table

ABSENT, MOST_NAMED = "–", 4


def differences(findings: Findings) -> list[Table]:
    lines = lined_up(runs := findings.runs)
    shared = [line for line in lines if len(line) > 1]
    where: dict[tuple[str, ...], list[str]] = {}
    for line in shared:
        texts = {k: texts_of(runs[k].settings[name]) for k, name in line.items()}
        for row in _differing(texts, len(runs)):
            where.setdefault(row, []).append(next(iter(line.values())))
    found = [[key, _named(names, len(shared)), *values] for (key, *values), names in where.items()]
    general = dict(enumerate(map(circumstances, runs)))
    found += [[key, "all", *values] for key, *values in _differing(general, len(runs))]
    columns = ["What differs", "In the conditions", *labels_of(runs)]
    rows = [dict(zip(columns, map(Cell, row), strict=True)) for row in found]
    note = "Conditions are matched by name. Runs of one condition each are all matched."
    if not where:
        note += " Those that match have the same settings." if shared else " None match."
    if alone := len(lines) - len(shared):
        note += f" The settings of the {alone:,} with no match are under Exact settings."
    rows = rows or [dict.fromkeys(columns, Cell("")) | {columns[0]: Cell("nothing")}]
    return [Table("differences", "", note, pd.DataFrame(found, columns=columns), rows, "text")]


def _differing(tables: dict[int, dict[str, Any]], runs: int) -> list[tuple[str, ...]]:
    keys = dict.fromkeys(key for table in tables.values() for key in table)
    return [
        (key, *(tables[k].get(key, ABSENT) if k in tables else "" for k in range(runs)))
        for key in keys
        if len({table.get(key) for table in tables.values()}) > 1
    ]


def _named(names: list[str], total: int) -> str:
    more = f"; and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return "all" if len(names) == total else "; ".join(names[:MOST_NAMED]) + more


SECTION = Section(
    Heading("differences", "How the runs differ", stream_rank=1),
    lambda findings: len(findings.runs) > 1,
    tables=[differences],
)
