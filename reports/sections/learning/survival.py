"""Kaplan–Meier curves of the time to learn."""

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.figures.charts import band_rows, share_axis, step_panels
from slotlab.reports.figures.figure import Figure, in_groups
from slotlab.reports.findings import MILESTONES, Findings
from slotlab.reports.section import Section
from slotlab.reports.sections.learning import LEARNING

TITLES = {"criterion": "Met the criterion", "solved": "Solved: also passed a fresh probe"}
MOST_STEPS, SHOWN = 300, 0.95


@in_groups
def survival(findings: Findings, conditions: list[str]) -> Figure | None:
    conditions = [name for name in conditions if name not in findings.untimed]
    if not conditions:
        return None
    times = {(c, m): findings.times(c, m) for c in conditions for m in MILESTONES}
    slowest = max(np.quantile(sample, SHOWN, method="higher") for sample in times.values())
    end = min(findings.cap, np.ceil(1.2 * slowest))
    frames = []
    for (condition, measure), sample in times.items():
        at = np.unique([0, *sample[sample <= end], end])
        at = at[np.unique(np.linspace(0, len(at) - 1, MOST_STEPS).round().astype(int))]
        band = statistics.kaplan_meier(sample, findings.cap, at)
        frames.append(band_rows(at, band, condition=condition, measure=measure))

    x = alt.X("time:Q", title=findings.unit.capitalize()).scale(domain=[0, end], nice=False)
    y = share_axis("Share of learners")
    chart = step_panels("measure", TITLES, conditions, x.axis(tickCount=6), y)
    caption = (
        "Kaplan–Meier curves, with pointwise 95% bands. A learner that diverged, or was still "
        "unsolved at the cap, stays in the denominator. "
        f"The axis ends at the cap, or soon after {SHOWN:.0%} of every condition got there."
    )
    return Figure("survival", "Time to learn", caption, pd.concat(frames), chart)


SECTION = Section(LEARNING, lambda findings: not findings.sequential, figures=[survival])
