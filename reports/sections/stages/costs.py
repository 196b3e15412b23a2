"""The whole cost of a curriculum, beside that of its last stage."""

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.findings import Findings
from slotlab.reports.section import Section
from slotlab.reports.sections.stages import STAGES
from slotlab.reports.statistics import spread
from slotlab.reports.tables.table import Cell, Layout, Table, condition_rows, percent, time


def costs(findings: Findings) -> list[Table]:
    if findings.untimed:
        return costs(findings.timed) if findings.timed else []
    if not any(findings.stages.values()):
        return []
    found, cap = [], findings.cap
    for name, results in findings.by_condition.items():
        entry = (
            results["epochs_to_final_stage"].to_numpy(float, na_value=np.inf) * findings.scale[name]
        )
        stuck = results.loc[results["epochs_to_final_stage"].isna(), "stage"].value_counts()
        means = {"before": entry} | {
            key: findings.values(name, measure).to_numpy()
            for key, measure in (("last_stage", "last-stage"), ("total", "solved"))
        }
        found.append(
            {"condition": name, "stages": len(findings.stages[name])}
            | spread(reached=statistics.share(entry, cap))
            | spread(**{key: statistics.restricted_mean(x, cap) for key, x in means.items()})
            | {"stuck": ", ".join(f"{count:,} in {stage}" for stage, count in stuck.items())}
        )
    data, shown = pd.DataFrame(found), time(cap)
    layout: Layout = {
        "Stages before the task": ("stages", str),
        "Reached the task": ("reached", percent),
        "Stuck": lambda row: Cell(row["stuck"] or "none"),
        "Cost of those stages": ("before", shown),
        "Cost of the last stage": ("last_stage", shown),
        "Total cost": ("total", shown),
    }
    rows = condition_rows(data, layout)
    note = (
        f"Each cost is a restricted mean, in {findings.unit}. The last stage is the task itself, "
        "until solved. A learner that never got through a part counts as the cap in that part, so "
        "the two parts can add up to more than the total."
    )
    note += diverged_note(findings, "counts as the cap in each part that it did not finish")
    return [Table("costs", "Total cost, and the cost of the last stage", note, data, rows)]


SECTION = Section(STAGES, tables=[costs])
