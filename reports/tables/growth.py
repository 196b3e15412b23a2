"""What each growing condition was told, and how it grew."""

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.findings import Findings
from slotlab.reports.statistics import NOT_NEGATIVE, SHARE, spread
from slotlab.reports.tables.table import Cell, Table, decimal, estimate, percent, records, row_name

SOON = 5  # epochs after a boundary


def growth(findings: Findings) -> list[Table]:
    if not findings.growing:
        return []
    events = findings.table("events", findings.growing)
    boundary = events["epoch"].where((events["event"] == "stage") & (events["epoch"] > 0))
    since = events["epoch"] - boundary.groupby([events["condition"], events["seed"]]).ffill()
    soon = (since <= SOON)[events["event"] == "grow"].groupby(events["condition"])
    counts, shares, found = soon.size(), soon.mean(), []
    for name in findings.growing:
        own, settings = findings.by_condition[name], findings.settings[name]
        found.append(
            {"condition": name, "told": own["told"].iloc[0]}
            | {"old_slots": settings["growth.old_slots"]}
            | {"allocations": counts.get(name, 0) / len(own)}
            | {"soon": shares.get(name, float("nan")) if name in findings.scored else float("nan")}
            | spread(
                slots=statistics.mean(own["units"], NOT_NEGATIVE),
                used=statistics.mean(
                    (own["units_used"] / own["units"]).to_numpy(float, na_value=np.nan), SHARE
                ),
            )
            | {"at_cap": (own["units"] >= settings["growth.max_slots"]).mean()}
            | {"hit_cap": own["hit_cap"].mean()}
        )
    data = pd.DataFrame(found)
    rows = [
        {
            "Condition": row_name(row["condition"]),
            "Is told": Cell(row["told"]),
            "Old slots": Cell(row["old_slots"]),
            "Allocations": estimate(row, "allocations", decimal),
            "Soon after a boundary": estimate(row, "soon", percent),
            "Slots at the end": estimate(row, "slots", decimal),
            "Share of them used": estimate(row, "used", percent),
            "Reached the cap": estimate(row, "at_cap", percent),
            "Asked for more": estimate(row, "hit_cap", percent),
        }
        for row in records(data)
    ]
    note = (
        f"Means over learners. An allocation is soon after a boundary if it came within {SOON} "
        "epochs of a new stage. A slot is used if lesioning it costs accuracy; that is measured on "
        "the analysed seeds only. The last column is the share whose rule fired again at the cap."
    )
    note += diverged_note(findings, "counts with the slots that it had by then", findings.growing)
    return [Table("growth", "Allocation", note, data, rows)]
