"""Kaplan–Meier curves."""

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.figures.figure import Figure, banded_lines, canvas, in_groups
from slotlab.reports.findings import MILESTONES, Findings

TITLES = {"criterion": "Met the criterion", "solved": "Solved: also passed a fresh probe"}
MOST_STEPS, SHOWN = 300, 0.95


@in_groups
def survival(findings: Findings, conditions: list[str]) -> Figure | None:
    conditions = [name for name in conditions if name not in findings.untimed]
    if findings.sequential or not conditions:
        return None
    times = {(c, m): findings.times(c, m) for c in conditions for m in MILESTONES}
    slowest = max(np.quantile(own, SHOWN, method="higher") for own in times.values())
    end = min(findings.cap, np.ceil(1.2 * slowest))
    frames = []
    for (condition, measure), own in times.items():
        at = np.unique([0, *own[own <= end], end])
        at = at[np.unique(np.linspace(0, len(at) - 1, MOST_STEPS).round().astype(int))]
        value, low, high = statistics.kaplan_meier(own, findings.cap, at)
        columns = {"time": at, "value": value, "low": low, "high": high}
        frames.append(pd.DataFrame({"condition": condition, "measure": measure, **columns}))

    x = (
        alt.X("time:Q", title=findings.unit.capitalize())
        .scale(domain=[0, end], nice=False)
        .axis(tickCount=6)
    )
    y = (
        alt.Y("value:Q", title="Share of learners")
        .scale(domain=[0, 1])
        .axis(format="%", tickCount=5)
    )
    panels = [
        banded_lines(
            canvas().transform_filter(alt.datum.measure == measure),
            conditions,
            x,
            y,
            "step-after",
        ).properties(title=title)
        for measure, title in TITLES.items()
    ]
    caption = (
        "Kaplan–Meier curves, with pointwise 95% bands. A learner that diverged, or was still "
        "unsolved at the cap, stays in the denominator. "
        f"The axis ends at the cap, or soon after {SHOWN:.0%} of every condition got there."
    )
    return Figure("survival", "Time to learn", caption, pd.concat(frames), alt.hconcat(*panels))
