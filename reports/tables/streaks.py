"""The cost of a run of right answers, in the task's outer loops."""

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.findings import Findings
from slotlab.reports.statistics import NOT_NEGATIVE, spread
from slotlab.reports.tables.table import Cell, Table, estimate, out_of, records, row_name


def spent(findings: Findings, condition: str, unit: str) -> "pd.Series[float]":
    """The `loops` or `steps` to the criterion. One that never met it counts as the most of any.

    A diverged learner stopped early, so its count is taken on to the cap at the same pace.
    """
    results = findings.by_condition[condition]
    to_cap = findings.settings[condition]["training.max_epochs"] / results["epochs"]
    whole = results[unit] * to_cap.where(results["status"] == "diverged", 1)
    return results[f"{unit}_to_criterion"].fillna(whole.max())


def streaks(findings: Findings) -> list[Table]:
    found = []
    for name, own in findings.by_condition.items():
        if goal := findings.settings[name].get("training.criterion_streak"):
            met = own["loops_to_criterion"].notna().sum()
            found.append(
                {"condition": name, "streak": goal, "learners": len(own), "met_count": met}
                | {"stored_cases": own["stored_cases"].iloc[0]}
                | spread(
                    met=statistics.proportion(met, len(own)),
                    loops=statistics.mean(spent(findings, name, "loops"), NOT_NEGATIVE),
                    median=statistics.median(
                        own["loops_to_criterion"].fillna(np.inf).to_numpy(), 1e18
                    ),
                    steps=statistics.mean(spent(findings, name, "steps"), NOT_NEGATIVE),
                )
            )
    data = pd.DataFrame(found)
    rows = [
        {"Condition": row_name(row["condition"]), "In a row": Cell(f"{row['streak']:,}")}
        | {"Got there": out_of(row, "met", row["met_count"], row["learners"])}
        | {
            "Mean loops": estimate(row, "loops", _whole),
            "Median loops": estimate(row, "median", _whole),
        }
        | {
            "Mean steps": estimate(row, "steps", _whole),
            "Stored cases": Cell(f"{row['stored_cases']:,}"),
        }
        for row in records(data)
    ]
    note = (
        "New loops and steps from birth to the end of the run, with every stage. Replayed ones are "
        "not counted. A learner that never got there counts as the most that any had."
    )
    note += diverged_note(
        findings,
        "that had not got there counts as one that trained to the cap",
        data["condition"] if found else [],
    )
    return [Table("streaks", "Right answers in a row", note, data, rows)] if found else []


def streak_lead(findings: Findings) -> str:
    rows = [row for table in streaks(findings) for row in records(table.data)]
    if not rows:
        return ""
    if not (met := [row for row in rows if row["met_count"]]):
        return f"No learner gave {rows[0]['streak']:,} right answers in a row."
    best = min(met, key=lambda row: row["loops"])
    cell = estimate(best, "loops", _whole)
    return (
        f"The fewest loops to {best['streak']:,} right answers in a row were a mean of "
        f"{cell.spoken}, in “{best['condition']}”, where "
        f"{best['met_count']:,} of {best['learners']:,} learners got there."
    )


def _whole(x: float) -> str:
    return f"{x:,.0f}" if np.isfinite(x) else "never"
