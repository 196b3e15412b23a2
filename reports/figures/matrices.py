"""The score matrix and the final truth table, as heat maps."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.figure import COLOURS, Figure
from slotlab.reports.figures.panels import MOST_PANELS, panel, panels
from slotlab.reports.findings import Findings

MOST_ROWS, MOST_TASKS, MOST_CELLS = 33, 16, 1024
MOST_WRITTEN = 16  # columns that have room for their numbers


def score_matrices(findings: Findings) -> list[Figure]:
    frames, table = {}, findings.table("scores", findings.scored[:MOST_PANELS])
    for name, own in table.groupby("condition", sort=False):
        own = own[own["position"] < MOST_ROWS]
        own = own.assign(x=pd.factorize(own["task"])[0])
        if (own.groupby("position")["stage"].nunique() > 1).any():
            own = _in_own_order(own, findings.visits[str(name)])
        cells = own[own["x"] < MOST_TASKS].groupby(["position", "stage", "x", "task"])["score"]
        frame = cells.mean().reset_index().rename(columns={"position": "y", "task": "column"})
        stage, alone = frame.pop("stage"), frame["y"].max() == 1
        row = np.where(frame["y"] == 0, "at birth", "at the end" if alone else "after " + stage)
        frames[str(name)] = frame.assign(row=row, text=frame["score"].map("{:.0%}".format))
    caption = (
        "The mean score on each task (columns) after each stage (rows). Where learners have orders "
        "of their own, tasks are numbered as each met them. A learner that ended inside a stage "
        f"counts in its row. Up to {MOST_ROWS - 1} stages and {MOST_TASKS} tasks are drawn."
    )
    caption += diverged_note(findings, "has no row after the stage that it was in", frames)
    chart, width = _heat_map(frames, "score", ["white", COLOURS[2]], 110)
    return panels(
        "score-matrices",
        "The task-by-task score matrix",
        caption,
        frames,
        findings.scored,
        chart,
        width,
    )


def truth_tables(findings: Findings) -> list[Figure]:
    frames, table = {}, findings.table("answers", findings.scored[:MOST_PANELS])
    for name, own in table.groupby("condition", sort=False):
        results = findings.by_condition[str(name)]
        own = own[own["seed"].isin(results.loc[results["status"] != "diverged", "seed"])]
        frame = own.groupby(["task", "case", "target"], sort=False)["accuracy"].mean().reset_index()
        frame = frame.head(MOST_CELLS).rename(columns={"task": "row", "case": "column"})
        ones = frame["accuracy"].where(frame["target"] == 1, 1 - frame["accuracy"])
        marks = np.where(frame["accuracy"] < 0.5, "*", "")
        if len(frame):
            frames[str(name)] = frame.assign(
                x=pd.factorize(frame["column"])[0],
                answered_1=ones,
                text=ones.map("{:.2f}".format) + marks,
            )
    caption = (
        "The share of final answers that are 1, by operator (rows) and operands (columns). A star "
        f"marks a case that is mostly answered wrongly. Up to {MOST_CELLS:,} cases are drawn."
    )
    caption += diverged_note(findings, "is left out", findings.scored[:MOST_PANELS])
    chart, width = _heat_map(frames, "answered_1", ["white", COLOURS[4]], 60)
    return panels(
        "truth-tables",
        "The final truth table",
        caption,
        frames,
        findings.scored,
        chart,
        width,
    )


def _in_own_order(scores: pd.DataFrame, visits: pd.DataFrame) -> pd.DataFrame:
    met = visits.drop_duplicates(["seed", "task"])[["seed", "task"]]
    own = scores.drop(columns="x").merge(met.assign(x=met.groupby("seed").cumcount()))
    return own.assign(
        task="task " + (own["x"] + 1).astype(str), stage="stage " + own["position"].astype(str)
    )


def _heat_map(
    frames: dict[str, pd.DataFrame], value: str, colours: list[str], margin: int
) -> tuple[Any, int]:
    """The chart of one panel, and its width."""
    columns = max((own["x"].max() + 1 for own in frames.values()), default=1)
    written = bool(columns <= MOST_WRITTEN)
    step = 44 if written else max(3, 768 // int(columns))
    plain: dict[str, Any] = {"ticks": False, "domain": False, "labelFontSize": 11}
    cells = panel(alt.Step(step), alt.Step(22)).encode(
        x=alt.X("column:N", title=None, sort=None).axis(
            labelAngle=0, labelLimit=step, labels=written, **plain
        ),
        y=alt.Y("row:N", title=None, sort=None).axis(labelLimit=margin, **plain),
    )
    shade = alt.Color(f"{value}:Q", legend=None).scale(
        domain=[0, 1], range=colours, interpolate="rgb"
    )
    chart = cells.mark_rect(stroke="#e4e4e4", strokeWidth=0.5).encode(
        color=shade, tooltip=["row:N", "column:N", "text:N"]
    )
    chart = chart + cells.mark_text().encode(text="text:N") if written else alt.layer(chart)
    return chart, int(margin + step * columns)
