"""The time to learn each block of a stream."""

import altair as alt
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.charts import banded_lines, with_dots
from slotlab.reports.figures.figure import Figure, canvas, in_groups
from slotlab.reports.findings import Findings
from slotlab.reports.measures import times_to_learn
from slotlab.reports.section import Section
from slotlab.reports.sections.stages import RETENTION

MOST_STAGES = 64


@in_groups
def stage_times(findings: Findings, conditions: list[str]) -> Figure | None:
    # Only a learner that did not diverge shows how long a whole block is.
    conditions = [
        name
        for name in conditions
        if len(findings.visits[name]) and findings.diverged[name] < len(findings.by_condition[name])
    ]
    if not conditions:
        return None
    rows = []
    for name in conditions:
        times = times_to_learn(findings.visits[name]) * findings.scale[name]
        for position, sample in times.iloc[:, :MOST_STAGES].items():
            mean = statistics.mean(sample, statistics.NOT_NEGATIVE)
            rows.append({"condition": name, "time": position, **mean._asdict()})
    data = pd.DataFrame(rows)
    x = alt.X("time:Q", title="Block").scale(zero=False, nice=False, padding=10)
    y = alt.Y("value:Q", title=f"{findings.unit.capitalize()} to learn its task")
    chart = banded_lines(canvas(520), conditions, x.axis(tickMinStep=1), y)
    chart = with_dots(chart, canvas(520))
    caption = (
        "The mean time in a block before the criterion's clean epochs began, with a 95% band. "
        "A learner that never had such a run counts as the whole block."
    )
    caption += diverged_note(findings, "counts as the whole of each later block", conditions)
    return Figure("block-times", "Time to learn each block", caption, data, chart)


SECTION = Section(RETENTION, lambda findings: findings.sequential, figures=[stage_times])
