"""Each condition's winning settings, and how much each setting mattered."""

from typing import Any

import pandas as pd

from slotlab.reports.findings import Findings
from slotlab.reports.search import SCORE_NAMES, edge, importance, searches, winning
from slotlab.reports.tables.table import Cell, Table, decimal, estimate, large, records, row_name


def winners(findings: Findings) -> list[Table]:
    table, rows, data = findings.table("search", findings.conditions), [], []
    found = searches(findings)
    for name, (settings, _) in found.items():
        own = table[table["condition"] == name]
        best, changes = winning(own)
        last = own.drop_duplicates("trial", keep="last")["status"].value_counts()
        ends = {
            key: edge(spec, changes[key])
            for key, spec in settings["ranges"].items()
            if key in changes
        }
        spent = {"trials": last.sum(), "steps": own["steps"].sum()}
        data.append({**best, **spent, "on_edge": ", ".join(key for key in ends if ends[key])})
        lost = ", ".join(f"{last[key]} {key}" for key in ("stopped", "failed") if key in last)
        row = {"Condition": row_name(name), "Trials": Cell(str(spent["trials"]), lost)}
        row |= {
            "Steps": Cell(large(spent["steps"])),
            "Best score": estimate(best, "score", "{:,.4g}".format),
        }
        for key, end in ends.items():
            row[key.partition(".")[2]] = Cell(_shown(best[key]), end and f"⚑ {end} edge")
        if schedule := changes.get("training.schedule"):
            row["Then"] = Cell(f"{len(schedule)} changes", "see chosen.toml")
        rows.append(row)
    if not found:
        return []
    headings = dict.fromkeys(heading for row in rows for heading in row)
    rows = [{heading: row.get(heading, Cell("")) for heading in headings} for row in rows]
    score = SCORE_NAMES.get(settings["score"], settings["score"]).lower()
    note = (
        f"Each condition had a budget of {settings['trials']} trials of {settings['seeds']} seeds, "
        f"from the searcher “{settings['searcher']}” under the scheduler "
        f"“{settings['scheduler']}”. The score is {score}. "
        "A best score flatters its winner, so everything else in this report "
        "is from fresh seeds. ⚑ marks a winner at the edge of its range: a wider one may do better."
    )
    if rest := [name for name in findings.conditions if name not in found]:
        note += f" Nothing was searched for: {'; '.join(rest)}."
    return [Table("search-winners", "The winners", note, pd.DataFrame(data), rows)]


def importances(findings: Findings) -> list[Table]:
    data = pd.DataFrame(
        {"condition": name} | {k: importance(own, k) for k in settings["ranges"] if k in own}
        for name, (settings, own) in searches(findings).items()
    )
    rows = [
        {"Condition": row_name(row["condition"])}
        | {key.partition(".")[2]: estimate(row, key, decimal) for key in data.columns[1:]}
        for row in records(data)
    ]
    note = (
        "The share of the variance in the trials' standing that a setting explains by itself, less "
        "what chance would. With few trials it is rough, and it misses interactions."
    )
    return [Table("search-importance", "Importance", note, data, rows)] if rows else []


def edge_warning(findings: Findings) -> str:
    flagged = [row for table in winners(findings) for row in records(table.data) if row["on_edge"]]
    keys = ", ".join(dict.fromkeys(key for row in flagged for key in row["on_edge"].split(", ")))
    count = f"{len(flagged)} winners lie" if flagged[1:] else "One winner lies"
    return keys and f"{count} at the edge of a searched range ({keys})."


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:g}"
