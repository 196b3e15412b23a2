"""Published figures, beside this study's."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.findings import Findings, spread
from slotlab.reports.tables.streaks import loops_spent
from slotlab.reports.tables.table import Cell, Table, estimate, percent, records, row_name

# Each quantity's heading, its values, and how they are written.
QUANTITIES: dict[str, tuple[str, Callable[[pd.DataFrame], Any], Callable[[float], str]]] = {
    "solved": ("Solved", lambda own: own["status"] == "solved", percent),
    "units": ("Hidden units", lambda own: own["units"], lambda x: f"{x:.1f}".removesuffix(".0")),
    "epochs": ("Epochs", lambda own: own["epochs"], "{:,.0f}".format),
    "loops": ("Outer loops", loops_spent, "{:,.0f}".format),
    "test-errors": ("Test errors", lambda own: 1 - own["test_accuracy"], percent),
}


def published(findings: Findings) -> list[Table]:
    found = []
    for entry in findings.runs[0].study["published"] if len(findings.runs) == 1 else []:
        own = findings.by_condition.get(entry["condition"])
        if own is not None and (entry["quantity"] != "loops" or "loops" in own):
            values = QUANTITIES[entry["quantity"]][1](own).to_numpy(float)
            if entry["quantity"] == "solved":
                found.append(entry | spread(ours=statistics.share(1 - values, 0)))
            else:
                ends = {"least": values.min(), "most": values.max()}
                found.append(entry | spread(ours=statistics.mean(values)) | ends)
    data, rows = pd.DataFrame(found), []
    for row in records(data):
        heading, _, show = QUANTITIES[row["quantity"]]
        span = [] if row["quantity"] == "solved" else [show(row["least"]), show(row["most"])]
        whole = " to ".join(dict.fromkeys(span))
        rows.append(
            {"Condition": row_name(row["condition"]), "Quantity": Cell(heading)}
            | {"Published": Cell(row["figure"], row["source"])}
            | {"Here": estimate(row, "ours", show), "Range here": Cell(whole)}
        )
    note = "Ours are means over all learners, solved or not, with 95% intervals."
    return [Table("published", "Beside the published figures", note, data, rows)] if rows else []
