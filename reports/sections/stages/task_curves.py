"""Errors and each task's accuracy over time, with the switches marked."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports.caveats import diverged_note
from slotlab.reports.course import carried
from slotlab.reports.figures.charts import share_axis
from slotlab.reports.figures.figure import COLOURS, DASHES, Figure
from slotlab.reports.figures.panels import MOST_PANELS, panel, panels
from slotlab.reports.findings import Findings
from slotlab.reports.section import Section
from slotlab.reports.sections.stages import RETENTION

WIDTH, HEIGHT = 250, 140
MOST_POINTS, MOST_MARKED, MOST_NAMED = 80, 40, 8


def error_curves(findings: Findings) -> list[Figure]:
    online = [name for name in findings.streams if name not in findings.cascades]
    drawn, frames = online[:MOST_PANELS], {}
    for name, rows in findings.split("curves", drawn).items():
        points = rows.groupby("epoch")["accuracy"]
        common = points.size() >= points.size()[::-1].cummax()[::-1]  # not one learner's last epoch
        results = findings.by_condition[name]
        lost = (results["status"] == "diverged") & results["seed"].isin(rows["seed"])
        lost_at = np.sort(results.loc[lost, "epochs"])
        learners = points.size() + np.searchsorted(lost_at, points.size().index)
        errors = 1 - (points.sum().astype(float) / learners)[common]
        errors = errors.iloc[:: max(1, len(errors) // (3 * MOST_POINTS))]
        curve = pd.DataFrame({"epoch": errors.index, "value": errors.to_numpy()})
        frames[name] = _with_switches(findings, name, curve)
    most = max((frame["value"].max() for frame in frames.values()), default=1)
    y = (
        alt.Y("value:Q", title="Errors")
        .scale(domain=[0, float(most)], nice=True)
        .axis(format="%", tickCount=4)
    )
    line = _canvas(findings, "point").mark_line(color=COLOURS[0], strokeWidth=1.5).encode(y=y)
    caption = (
        "The mean error rate on the training stream, over the learners that are still training. "
        "A vertical line is a switch of task."
    )
    caption += diverged_note(findings, "counts as wrong from then on", drawn)
    chart, title = _switches(findings) + line, "Errors while learning"
    return panels("error-curves", title, caption, frames, online, chart, WIDTH + 50)


def task_curves(findings: Findings) -> list[Figure]:
    frames, tasks = {}, dict[str, None]()
    for name in findings.scored[:MOST_PANELS]:
        course = findings.course[name]
        measures = [
            measure for measure in course["measure"].unique() if measure.startswith("task/")
        ]
        if not measures:
            continue
        end = course.groupby("seed")["epoch"].max().quantile(0.9, interpolation="higher")
        epochs = np.unique(course.loc[course["epoch"] <= end, "epoch"])
        epochs = np.union1d(epochs[:: -(-len(epochs) // (MOST_POINTS + 1))], end)
        curves = [
            pd.DataFrame(
                {"epoch": epochs, "task": m[5:], "value": carried(course, m, epochs).mean(0)}
            )
            for m in measures[: len(COLOURS)]
        ]
        frames[name] = _with_switches(findings, name, pd.concat(curves))
        tasks |= dict.fromkeys(frames[name]["task"].dropna())
    legend = alt.Legend(title=None, orient="top", symbolType="stroke", symbolSize=500, columns=8)
    lines = (
        _canvas(findings, "point")
        .mark_line(strokeWidth=1.6)
        .encode(
            y=share_axis("Accuracy", 4),
            color=alt.Color("task:N", legend=legend).scale(domain=list(tasks), range=COLOURS),
            strokeDash=alt.StrokeDash("task:N", legend=legend).scale(
                domain=list(tasks), range=DASHES
            ),
            tooltip=["task:N", "time:Q", alt.Tooltip("value:Q", format=".1%")],
        )
    )
    caption = (
        f"Frozen weights on each of the first {len(COLOURS)} tasks, whichever is being taught: the "
        "mean over the analysed seeds. A learner that has stopped keeps its last value."
    )
    chart, title = _switches(findings) + lines, "Each task's accuracy over time"
    return panels("task-curves", title, caption, frames, findings.scored, chart, WIDTH + 50)


def _with_switches(findings: Findings, name: str, curve: pd.DataFrame) -> pd.DataFrame:
    """Add a row for each switch that all learners make together, named if it is to one task."""
    visits = findings.visits[name]
    starts = visits.groupby("seed")["epochs"].cumsum() - visits["epochs"]
    stages = visits.assign(epoch=starts, stage=visits["task"]).groupby("position")[
        ["epoch", "stage"]
    ]
    kinds, first = stages.nunique(), stages.first()
    named = (kinds["stage"] == 1) & (len(first) <= MOST_NAMED)
    marks = first.assign(stage=first["stage"].where(named, " "), kind="switch")
    if not ((kinds["epoch"] == 1).all() and 1 < len(marks) <= MOST_MARKED):
        marks = pd.DataFrame([{"epoch": 0, "stage": " ", "kind": "switch"}])  # hidden by the axis
    rows = pd.concat([curve.assign(kind="point"), marks])
    rows = rows.reset_index(drop=True)
    return rows.assign(time=rows.pop("epoch") * findings.scale[name])


def _canvas(findings: Findings, kind: str) -> Any:
    x = alt.X("time:Q", title=findings.unit.capitalize()).scale(nice=False, zero=True)
    plot = panel(WIDTH, HEIGHT).transform_filter(alt.datum.kind == kind)
    return plot.encode(x=x.axis(tickCount=4, grid=False))


def _switches(findings: Findings) -> Any:
    marks = _canvas(findings, "switch")
    names = marks.mark_text(align="left", baseline="bottom", dx=2, dy=-2, fontSize=10, limit=56)
    return marks.mark_rule(color="#999") + names.encode(y=alt.value(0), text="stage:N")


SECTION = Section(RETENTION, lambda findings: findings.scored, figures=[error_curves, task_curves])
