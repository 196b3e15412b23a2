"""Published figures, beside this study's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.findings import Findings
from slotlab.reports.statistics import Floats, spread
from slotlab.reports.tables.streaks import loops_spent
from slotlab.reports.tables.table import Cell, Table, estimate, percent, records, row_name, small

# Each quantity's heading, its values, and how they are written.
QUANTITIES: dict[str, tuple[str, Callable[[pd.DataFrame], Any], Callable[[float], str]]] = {
    "solved": ("Solved", lambda own: own["status"] == "solved", percent),
    "units": ("Hidden units", lambda own: own["units"], lambda x: f"{x:.1f}".removesuffix(".0")),
    "epochs": ("Epochs", lambda own: own["epochs"], "{:,.0f}".format),
    "loops": (
        "Outer loops",
        lambda own: loops_spent(own) if "loops" in own else None,
        "{:,.0f}".format,
    ),
    "test-accuracy": ("Test accuracy", lambda own: own["test_accuracy"], percent),
    "test-rmse": ("Test RMSE", lambda own: own.get("test_rmse"), small),
    "divergence": ("Divergence", lambda own: own.get("divergence"), small),
    "sharing": ("Correlation of the most related pairs, less the least", lambda _: None, small),
    "test-errors": ("Test errors", lambda own: 1 - own["test_accuracy"], percent),
}


def published(findings: Findings) -> list[Table]:
    found = []
    for entry in findings.runs[0].study["published"] if len(findings.runs) == 1 else []:
        if len(values := values_of(findings, entry["condition"], entry["quantity"])):
            if entry["quantity"] == "solved":
                found.append(entry | spread(ours=statistics.share(1 - values, 0)))
            else:
                ends = {"least": values.min(), "most": values.max()}
                found.append(entry | spread(ours=statistics.mean(values)) | ends)
    data, rows = pd.DataFrame(found), []
    for row in records(data):
        heading, _, show = QUANTITIES.get(
            row["quantity"], (f"Errors on {row['quantity'][7:]}", None, percent)
        )
        span = [] if row["quantity"] == "solved" else [show(row["least"]), show(row["most"])]
        whole = " to ".join(dict.fromkeys(span))
        rows.append(
            {"Condition": row_name(row["condition"]), "Quantity": Cell(heading)}
            | {"Published": Cell(row["figure"], row["source"])}
            | {"Here": estimate(row, "ours", show), "Range here": Cell(whole)}
        )
    note = "Ours are means over all learners, solved or not, with 95% intervals."
    return [Table("published", "Beside the published figures", note, data, rows)] if rows else []


def values_of(findings: Findings, condition: str, quantity: str) -> Floats:
    """Empty if the condition has no such quantity."""
    values = None
    if quantity.startswith("errors/"):
        errors = findings.table("errors", [condition])
        errors = errors[errors["trial_type"] == quantity.removeprefix("errors/")]
        values = errors["errors"] / errors["trials"]
    elif quantity == "sharing":
        pairs = findings.table("sharing", [condition])
        if len(pairs) and pairs["shared"].nunique() > 1:
            by_shared = pairs.groupby("shared")["correlation"].mean()
            values = (
                pairs["correlation"][pairs["shared"] == by_shared.index[-1]] - by_shared.iloc[0]
            )
    elif condition in findings.by_condition:
        values = QUANTITIES[quantity][1](findings.by_condition[condition])
    return np.zeros(0) if values is None else np.asarray(values.dropna(), float)
