"""Published figures, beside this study's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.findings import Findings
from slotlab.reports.intervals import Estimate, Floats
from slotlab.reports.measures import column_values
from slotlab.reports.statistics import NOT_NEGATIVE, SHARE, spread
from slotlab.reports.tables.streaks import spent
from slotlab.reports.tables.table import Cell, Table, estimate, percent, records, row_name, small


def _column(name: str) -> Callable[[pd.DataFrame], Any]:
    def values(results: pd.DataFrame) -> Any:
        applies = name in results and (results[name].notna() | results["status"].eq("diverged"))
        return column_values(results, name) if np.any(applies) else None

    return values


# Each quantity's heading, its values, and how they are written.
QUANTITIES: dict[str, tuple[str, Callable[[pd.DataFrame], Any], Callable[[float], str]]] = {
    "solved": ("Solved", lambda own: own["status"] == "solved", percent),
    "units": ("Hidden units", _column("units"), lambda x: f"{x:.1f}".removesuffix(".0")),
    "epochs": ("Epochs", _column("epochs"), "{:,.0f}".format),
    "loops": ("Outer loops", lambda _: None, "{:,.0f}".format),
    "test-accuracy": ("Test accuracy", lambda own: own["test_accuracy"], percent),
    "test-rmse": ("Test RMSE", _column("test_rmse"), small),
    "divergence": ("Divergence", _column("divergence"), small),
    "sharing": ("Correlation of the most related pairs, less the least", lambda _: None, small),
    "test-errors": ("Test errors", lambda own: 1 - own["test_accuracy"], percent),
}


def published(findings: Findings) -> list[Table]:
    found = []
    for entry in findings.runs[0].study["published"] if len(findings.runs) == 1 else []:
        if len(values := values_of(findings, entry["condition"], entry["quantity"])):
            finite = pd.Series(values[np.isfinite(values)])
            found.append(
                entry
                | spread(ours=mean_of(entry["quantity"], values))
                | {"least": finite.min(), "most": finite.max()}
                | {"left_out": len(values) - len(finite)}
            )
    data, rows = pd.DataFrame(found), []
    for row in records(data):
        heading, _, show = QUANTITIES.get(
            row["quantity"], (f"Errors on {row['quantity'][7:]}", None, percent)
        )
        ranged = row["quantity"] != "solved" and np.isfinite(row["least"])
        whole = " to ".join(dict.fromkeys(map(show, (row["least"], row["most"])))) if ranged else ""
        here = estimate(row, "ours", show)
        if row["left_out"]:
            here = here.noting(f"without {row['left_out']:,} that diverged")
        rows.append(
            {"Condition": row_name(row["condition"]), "Quantity": Cell(heading)}
            | {"Published": Cell(row["figure"], row["source"])}
            | {"Here": here, "Range here": Cell(whole)}
        )
    note = "Ours are means over all learners, solved or not, with 95% intervals."
    return [Table("published", "Beside the published figures", note, data, rows)] if rows else []


def mean_of(quantity: str, values: Floats) -> Estimate:
    if quantity == "solved":
        return statistics.proportion(int(values.sum()), len(values))
    if quantity == "sharing":  # its values are of pairs of heads, which are not independent
        return Estimate(float(values.mean()), np.nan, np.nan)
    is_share = quantity.startswith("errors/") or QUANTITIES[quantity][2] is percent
    return statistics.mean(values, SHARE if is_share else NOT_NEGATIVE)


def values_of(findings: Findings, condition: str, quantity: str) -> Floats:
    """Empty if the condition has no such quantity, and infinite where a diverged net has none."""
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
    elif quantity == "loops":
        if findings.settings.get(condition, {}).get("training.criterion_streak"):
            values = spent(findings, condition, "loops")
    elif condition in findings.by_condition:
        values = QUANTITIES[quantity][1](findings.by_condition[condition])
    return np.zeros(0) if values is None else np.asarray(values.dropna(), float)
