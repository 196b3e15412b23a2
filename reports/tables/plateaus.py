"""How much of training is a plateau, and whether it ends as slots take on their variables."""

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.course import DEDICATED, LEVELS, RISE
from slotlab.reports.findings import Findings
from slotlab.reports.statistics import NOT_NEGATIVE, SHARE, spread
from slotlab.reports.tables.table import (
    Cell,
    Table,
    decimal,
    estimate,
    percent,
    records,
    row_name,
    signed,
)


def plateaus(findings: Findings) -> list[Table]:
    found = []
    for name in findings.slots_tracked:
        own, scale = findings.plateaus(name), findings.scale[name]
        epochs = findings.by_condition[name].set_index("seed")["epochs"][own.index]
        length, both = own["end"] - own["start"], own[own["ended"] & np.isfinite(own["assigned"])]
        lag = (both["assigned"] - both["end"]).to_numpy() * scale
        found.append(
            {"condition": name, "learners": len(own)}
            | spread(
                length=statistics.mean(length * scale, NOT_NEGATIVE),
                share=statistics.mean(length / epochs, SHARE),
                assigned=statistics.share(own["assigned"].to_numpy(), epochs.max()),
                lag=statistics.median(lag, np.inf),
                correlation=statistics.rank_correlation(
                    both["assigned"].to_numpy(), both["end"].to_numpy()
                ),
            )
        )
    if not found:
        return []
    data = pd.DataFrame(found)
    rows = [
        {
            "Condition": row_name(row["condition"]),
            "Learners": Cell(f"{row['learners']:,}"),
            f"Plateau, in {findings.unit}": estimate(row, "length", "{:,.0f}".format),
            "Share of training": estimate(row, "share", percent),
            "Ever assigned": estimate(row, "assigned", percent),
            "Median lag after its end": estimate(row, "lag", signed),
            "Rank correlation with its end": estimate(row, "correlation", decimal),
        }
        for row in records(data)
    ]
    note = (
        f"A learner's plateau is its slowest rise by {RISE:.0%} of the way from the majority "
        f"baseline to no errors, among those that begin below {LEVELS[-1]:.0%} of the way. So a "
        f"learner that improves at an even pace has one of {RISE:.0%} of its training. Slots are "
        "assigned once each of the task's variables has a slot from which it is more readable, by "
        f"{DEDICATED}, than any other is. The last two columns count only learners that got there."
    )
    note += diverged_note(findings, "counts up to then", findings.slots_tracked)
    return [Table("plateaus", "The plateau, and the assignment of slots", note, data, rows)]
