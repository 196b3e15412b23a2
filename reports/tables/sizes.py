"""What cascades and other learners cost, on one scale."""

import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.findings import Findings
from slotlab.reports.statistics import NOT_NEGATIVE, SHARE, spread
from slotlab.reports.tables.table import Cell, Table, estimate, large, percent, records, row_name

COSTS = ("units", "weights", "steps", "multiply_adds")


def sizes(findings: Findings) -> list[Table]:
    if not findings.cascades:
        return []
    data = pd.DataFrame(
        {"condition": name, "hit_cap": own["hit_cap"].mean()}
        | {"diverged": findings.diverged[name]}
        | spread(**{key: statistics.mean(own[key], NOT_NEGATIVE) for key in COSTS})
        | spread(test_accuracy=statistics.mean(own["test_accuracy"], SHARE))
        for name, own in findings.by_condition.items()
    )
    rows = [
        {
            "Condition": row_name(row["condition"]),
            "Units or slots": estimate(row, "units", "{:.1f}".format),
            "Hit its cap": Cell(percent(row["hit_cap"])),
            "Weights": Cell(f"{row['weights']:,.0f}"),
            "Steps": estimate(row, "steps", large),
            "Multiply-adds": estimate(row, "multiply_adds", large),
            "Test accuracy": estimate(row, "test_accuracy", percent),
        }
        for row in records(data)
    ]
    note = (
        "Means over all learners, until each stopped. Full-batch and online learners are on one "
        "scale: a step is one case shown once, so an epoch of either of a cascade's phases counts "
        "its whole batch, though the cases are not new. A multiply-add is one use of one "
        "connection. An online step has three for each weight. A cascade's has two for each weight "
        "in training, in every candidate, and none for the frozen units, whose values are cached."
    )
    note += diverged_note(findings, "stopped there, which lowers its condition's size and cost")
    return [Table("sizes", "Size and cost", note, data, rows)]
