"""What cascades and other learners cost, on one scale."""

import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.findings import Findings
from slotlab.reports.section import Section
from slotlab.reports.sections.outcomes import CONDITIONS
from slotlab.reports.statistics import NOT_NEGATIVE, SHARE, spread
from slotlab.reports.tables.table import Cell, Layout, Table, condition_rows, large, percent, whole

COSTS = ("units", "weights", "steps", "multiply_adds")


def sizes(findings: Findings) -> list[Table]:
    data = pd.DataFrame(
        {"condition": name, "hit_cap": results["hit_cap"].mean()}
        | {"diverged": findings.diverged[name]}
        | spread(**{key: statistics.mean(results[key], NOT_NEGATIVE) for key in COSTS})
        | spread(test_accuracy=statistics.mean(results["test_accuracy"], SHARE))
        for name, results in findings.by_condition.items()
    )
    layout: Layout = {
        "Units or slots": ("units", "{:.1f}".format),
        "Hit its cap": ("hit_cap", percent),
        "Weights": lambda row: Cell(whole(row["weights"])),
        "Steps": ("steps", large),
        "Multiply-adds": ("multiply_adds", large),
        "Test accuracy": ("test_accuracy", percent),
    }
    rows = condition_rows(data, layout)
    note = (
        "Means over all learners, until each stopped. Full-batch and online learners are on one "
        "scale: a step is one case shown once, so an epoch of either of a cascade's phases counts "
        "its whole batch, though the cases are not new. A multiply-add is one use of one "
        "connection. An online step has three for each weight. A cascade's has two for each weight "
        "in training, in every candidate, and none for the frozen units, whose values are cached."
    )
    note += diverged_note(findings, "stopped there, which lowers its condition's size and cost")
    return [Table("sizes", "Size and cost", note, data, rows)]


SECTION = Section(CONDITIONS, lambda findings: findings.cascades, tables=[sizes])
