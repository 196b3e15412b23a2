"""Errors and slots during learning."""

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.course import carried
from slotlab.reports.figures.figure import (
    Figure,
    banded_lines,
    canvas,
    colour,
    groups,
    in_groups,
    log_ticks,
    time_axis,
)
from slotlab.reports.findings import Findings

POINTS, MOST_PANELS = 120, 9
TITLES = {"accuracy": "Accuracy", "ay_errors": "AY errors", "bx_errors": "BX errors"}
PREFIXES = {"errors": "Errors on", "dedicated": "Dedication of a slot to"}


@in_groups
def course(findings: Findings, conditions: list[str]) -> Figure | None:
    conditions = [
        name for name in conditions if (findings.course[name]["measure"] == "accuracy").any()
    ]
    if not conditions:
        return None
    frames = []
    for name in conditions:
        own = findings.course[name]
        own = own[~own["measure"].str.startswith("task/")]
        end = own.groupby("seed")["epoch"].max().quantile(0.9)
        epochs = np.unique(np.geomspace(own["epoch"].min(), end, POINTS).round())
        measures = list(own["measure"].unique())
        for measure in measures:
            kind, _, rest = measure.partition("/")
            if measure in TITLES or (
                kind in PREFIXES and not (kind == "errors" and "ay_errors" in measures)
            ):
                band = statistics.mean_band(carried(own, measure, epochs), statistics.SHARE)
                columns = {"time": epochs * findings.scale[name], **band._asdict()}
                title = TITLES.get(measure) or f"{PREFIXES[kind]} {rest}"
                frames.append(pd.DataFrame({"condition": name, "measure": title, **columns}))
    data = pd.concat(frames)
    data["panel"], titles = pd.factorize(data["measure"])
    x = time_axis(findings, data["time"])
    panels = [
        banded_lines(
            canvas(250, 180).transform_filter(alt.datum.panel == k),
            conditions,
            x,
            alt.Y("value:Q", title=None).scale(domain=[0, 1]).axis(format="%", tickCount=4),
            "linear",
        ).properties(title=title)
        for k, title in enumerate(titles[:MOST_PANELS])
    ]
    caption = (
        "Frozen weights on a fresh stream of the task, whatever the stage: the mean over the "
        "analysed seeds, with a 95% band. A learner that has stopped keeps its last value."
    )
    if any(title.startswith("Dedication") for title in titles):
        caption += " Dedication is a variable's lead in readability over the others, in one slot."
    caption += diverged_note(findings, "counts as wrong from then on", conditions)
    return Figure("course", "The course of learning", caption, data, alt.concat(*panels, columns=3))


def plateau_ends(findings: Findings) -> list[Figure]:
    conditions = [name for name in groups(findings)[0] if name in findings.slots_tracked]
    if not conditions:
        return []
    tables = {name: findings.plateaus(name).head(256) for name in conditions}
    data = pd.concat(tables, names=["condition", "seed"]).reset_index()
    data = data[data["ended"] & np.isfinite(data["assigned"])]
    if data.empty:
        return []
    times = data[["end", "assigned"]].to_numpy(float)
    ends = [float(times.min() / 1.2), float(times.max() * 1.2)]
    x, y = (
        axis(f"{field}:Q", title=title)
        .scale(type="log", domain=ends, nice=False)
        .axis(values=log_ticks(*ends))
        for axis, field, title in (
            (alt.X, "end", "Epoch at which the plateau ends"),
            (alt.Y, "assigned", "Epoch at which slots are assigned"),
        )
    )
    diagonal = {"x": ends[0], "y": ends[0], "x2": ends[1], "y2": ends[1]}
    chart = canvas(340, 340).mark_circle(opacity=0.5, size=24).encode(
        x=x, y=y, color=colour(conditions, symbolOpacity=1), tooltip=["condition:N", "seed:Q"]
    ) + alt.Chart(alt.InlineData(values=[{}])).mark_rule(color="#777", strokeDash=[3, 3]).encode(
        **{key: alt.datum(value) for key, value in diagonal.items()}
    )
    caption = (
        "Each dot is a learner that did both, from the first 256 of a condition. If the plateau "
        "ended as slots were assigned, the dots would lie on the line."
    )
    title = "The plateau's end against the assignment of slots"
    return [Figure("plateau-ends", title, caption, data, chart)]
