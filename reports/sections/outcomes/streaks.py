"""The cost of a run of right answers, in the task's outer loops."""

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.findings import Findings
from slotlab.reports.section import Role, Section, says
from slotlab.reports.sections.outcomes import CONDITIONS
from slotlab.reports.statistics import NOT_NEGATIVE, spread
from slotlab.reports.tables.table import (
    Layout,
    Table,
    condition_rows,
    estimate,
    out_of,
    records,
    whole,
)


def spent(findings: Findings, condition: str, unit: str) -> "pd.Series[float]":
    """The `loops` or `steps` to the criterion. Never meeting it counts as the highest total.

    A diverged learner stopped early, so its count is extrapolated to the cap.
    """
    results = findings.by_condition[condition]
    to_cap = findings.settings[condition]["training.max_epochs"] / results["epochs"]
    total = results[unit] * to_cap.where(results["status"] == "diverged", 1)
    return results[f"{unit}_to_criterion"].fillna(total.max())


def streaks(findings: Findings) -> list[Table]:
    found = []
    for name, results in findings.by_condition.items():
        if goal := findings.settings[name].get("training.criterion_streak"):
            met = results["loops_to_criterion"].notna().sum()
            found.append(
                {"condition": name, "streak": goal, "learners": len(results), "met_count": met}
                | {"stored_cases": results["stored_cases"].iloc[0]}
                | spread(
                    met=statistics.proportion(met, len(results)),
                    loops=statistics.mean(spent(findings, name, "loops"), NOT_NEGATIVE),
                    median=statistics.median(
                        results["loops_to_criterion"].fillna(np.inf).to_numpy(), 1e18
                    ),
                    steps=statistics.mean(spent(findings, name, "steps"), NOT_NEGATIVE),
                )
            )
    data = pd.DataFrame(found)
    layout: Layout = {
        "In a row": ("streak", whole),
        "Got there": lambda row: out_of(row, "met", row["met_count"], row["learners"]),
        "Mean loops": ("loops", _or_never),
        "Median loops": ("median", _or_never),
        "Mean steps": ("steps", _or_never),
        "Stored cases": ("stored_cases", whole),
    }
    rows = condition_rows(data, layout)
    note = (
        "New loops and steps from birth to the end of the run, with every stage. Replayed ones are "
        "not counted. A learner that never got there counts as the most that any had."
    )
    fate = "that had not got there counts as one that trained to the cap"
    note += diverged_note(findings, fate, data["condition"])
    return [Table("streaks", "Right answers in a row", note, data, rows)]


def streak_lead(findings: Findings) -> str:
    rows = records(streaks(findings)[0].data)
    if not (met := [row for row in rows if row["met_count"]]):
        return f"No learner gave {rows[0]['streak']:,} right answers in a row."
    best = min(met, key=lambda row: row["loops"])
    cell = estimate(best, "loops", _or_never)
    return (
        f"The fewest loops to {best['streak']:,} right answers in a row were a mean of "
        f"{cell.spoken}, in “{best['condition']}”, where "
        f"{best['met_count']:,} of {best['learners']:,} learners got there."
    )


def _or_never(x: float) -> str:
    return whole(x) if np.isfinite(x) else "never"


SECTION = Section(
    CONDITIONS,
    lambda f: any(settings.get("training.criterion_streak") for settings in f.settings.values()),
    tables=[streaks],
    timed_sentences=says(Role.TEST, streak_lead),
)
