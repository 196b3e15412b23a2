"""Time to learn a changed task, beside a fresh net's."""

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.findings import Findings
from slotlab.reports.statistics import Estimate, spread
from slotlab.reports.tables.table import Cell, Table, estimate, out_of, points, records, row_name


def relearning(findings: Findings) -> list[Table]:
    found = []
    for (condition, test), times in findings.relearning.items():
        settings, results = findings.settings[condition], findings.by_condition[condition]
        cap = settings["training.max_epochs"] * findings.scale[condition]
        trained, fresh = (times[start].to_numpy() for start in ("trained", "fresh"))
        ratio = statistics.effect(trained, fresh, cap, paired=True)[1]
        found.append(
            {"test": test, "condition": condition, "learners": len(times)}
            | {"solved_first": (results["status"] == "solved").sum()}
            | {"solved_count": np.isfinite(trained).sum()}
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
    data, whole = pd.DataFrame(found).sort_values("test", kind="stable"), "{:,.0f}".format
    rows = [
        {"Test": Cell(row["test"], "a stage may show it" * row["shown_before"])}
        | {"Condition": row_name(row["condition"])}
        | {"Had solved the task": Cell(f"{row['solved_first']:,} of {row['learners']:,}")}
        | {"Solved the test": out_of(row, "solved", row["solved_count"], row["learners"])}
        | {f"Its {findings.unit}": estimate(row, "trained", whole)}
        | {"A fresh net's": estimate(row, "fresh", whole)}
        | {"Savings": estimate(row, "savings", points)}
        for row in records(data)
    ]
    note = (
        "A copy of every learner went on from its final state to the changed task. The fresh net "
        "is the same seed at birth, with as many slots, on the same stream. Times are restricted "
        "means, and savings is one less their ratio, so it is negative where the first task got "
        "in the way."
    )
    return [Table("relearning", "", note, data, rows)]
