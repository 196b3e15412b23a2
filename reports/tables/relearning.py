"""Time to learn a changed task, beside a fresh net's."""

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.findings import Findings
from slotlab.reports.intervals import UNKNOWN, Estimate
from slotlab.reports.statistics import spread
from slotlab.reports.tables.table import (
    Cell,
    Row,
    Table,
    estimate,
    out_of,
    points,
    records,
    row_name,
)

STARTS = ("trained", "fresh")


def relearning(findings: Findings) -> list[Table]:
    found, tests = [], findings.table("relearning")
    diverged = tests[tests["status"] == "diverged"].value_counts(["condition", "test", "start"])
    for (condition, test), times in findings.relearning.items():
        settings, results = findings.settings[condition], findings.by_condition[condition]
        cap = findings.longest_life(condition)
        trained, fresh = (times[start].to_numpy() for start in STARTS)
        ratio = statistics.time_effect(np.array([trained, fresh]), cap).ratio
        if np.isinf([trained, fresh]).all():  # two caps say nothing of savings
            ratio = UNKNOWN
        found.append(
            {"test": test, "condition": condition, "learners": len(times)}
            | {"solved_first": (results["status"] == "solved").sum()}
            | {"solved_count": np.isfinite(trained).sum()}
            | {f"diverged_{start}": diverged.get((condition, test, start), 0) for start in STARTS}
            | {"shown_before": settings[f"relearning.{test}"]["shown_before"]}
            | spread(
                solved=statistics.share(trained, cap),
                trained=statistics.restricted_mean(trained, cap),
                fresh=statistics.restricted_mean(fresh, cap),
                savings=Estimate(1 - ratio.value, 1 - ratio.high, 1 - ratio.low),
            )
        )
    if not found:
        return []
    data = pd.DataFrame(found).sort_values("test", kind="stable")
    rows = [
        {"Test": Cell(row["test"], "a stage may show it" * row["shown_before"])}
        | {"Condition": row_name(row["condition"])}
        | {"Had solved the task": Cell(f"{row['solved_first']:,} of {row['learners']:,}")}
        | {"Solved the test": out_of(row, "solved", row["solved_count"], row["learners"])}
        | {f"Its {findings.unit}": _time(row, "trained")}
        | {"A fresh net's": _time(row, "fresh")}
        | {"Savings": estimate(row, "savings", points)}
        for row in records(data)
    ]
    note = (
        "A copy of every learner went on from its final state to the changed task. The fresh net "
        "is the same seed at birth, with as many slots, on the same stream. Times are restricted "
        "means, and savings is one less their ratio, so it is negative where the first task got "
        "in the way. A net that did not solve the test, or diverged, counts as the cap."
    )
    return [Table("relearning", "", note, data, rows)]


def _time(row: Row, start: str) -> Cell:
    cell, diverged = estimate(row, start, "{:,.0f}".format), row[f"diverged_{start}"]
    return cell.noting(f"{diverged:,} diverged") if diverged else cell
