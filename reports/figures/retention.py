"""Final accuracy by condition, and the time to learn each stage."""

import altair as alt
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.figure import (
    COLOURS,
    MOST_DRAWN,
    Figure,
    banded_lines,
    canvas,
    condition_axis,
    in_groups,
)
from slotlab.reports.findings import Findings
from slotlab.reports.measures import times_to_learn

FEWEST_CONDITIONS, MOST_STAGES = 4, 64


def final_accuracy(findings: Findings) -> list[Figure]:
    if not findings.sequential or len(findings.conditions) < FEWEST_CONDITIONS:
        return []
    ends = ["final_accuracy", "final_accuracy_low", "final_accuracy_high"]
    data = findings.retention[["condition", "told", "stored_cases", *ends]].head(MOST_DRAWN)
    stored = data["stored_cases"].map(lambda n: f"; stores {n:,} cases" if n else "")
    data = data.assign(given="told " + data["told"] + stored)
    x = alt.X("final_accuracy:Q", title="Final accuracy").scale(zero=False, padding=8)
    rows = canvas(320, alt.Step(18)).encode(
        y=condition_axis(list(data["condition"])).axis(
            grid=True, ticks=False, domain=False, labelPadding=6
        )
    )
    chart = (
        rows.mark_rule(color=COLOURS[0], strokeWidth=2).encode(x=f"{ends[1]}:Q", x2=f"{ends[2]}:Q")
        + rows.mark_circle(color=COLOURS[0], size=60, opacity=1).encode(
            x=x.axis(format="%", tickCount=6),
            tooltip=["condition:N", alt.Tooltip("final_accuracy:Q", format=".1%")],
        )
        + rows.mark_text(align="left", color="#555").encode(x=alt.value(330), text="given:N")
    )
    caption = (
        "The mean over all tasks at the end, with its 95% interval, and what the arm was given."
    )
    caption += diverged_note(findings, "counts as wrong")
    return [Figure("final-accuracy", "Final accuracy", caption, data, chart)]


@in_groups
def stage_times(findings: Findings, conditions: list[str]) -> Figure | None:
    # Only a learner that did not diverge shows how long a whole block is.
    conditions = [
        name
        for name in conditions
        if len(findings.visits[name]) and findings.diverged[name] < len(findings.by_condition[name])
    ]
    if not findings.sequential or not conditions:
        return None
    rows = []
    for name in conditions:
        times = times_to_learn(findings.visits[name]) * findings.scale[name]
        for position, own in times.iloc[:, :MOST_STAGES].items():
            mean = statistics.mean(own, statistics.NOT_NEGATIVE)
            rows.append({"condition": name, "time": position, **mean._asdict()})
    data = pd.DataFrame(rows)
    x = alt.X("time:Q", title="Block").scale(zero=False, nice=False, padding=10)
    y = alt.Y("value:Q", title=f"{findings.unit.capitalize()} to learn its task")
    chart = banded_lines(canvas(520), conditions, x.axis(tickMinStep=1), y, "linear")
    dots = canvas(520).mark_circle(size=30, opacity=1)
    chart += dots.encode(x="time:Q", y="value:Q", color=chart.layer[1].encoding.color)
    caption = (
        "The mean time in a block before the criterion's clean epochs began, with a 95% band. "
        "A learner that never had such a run counts as the whole block."
    )
    caption += diverged_note(findings, "counts as the whole of each later block", conditions)
    return Figure("block-times", "Time to learn each block", caption, data, chart)
