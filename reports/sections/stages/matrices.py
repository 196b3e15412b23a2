"""The score matrix and the final truth table, as heat maps."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.charts import shaded
from slotlab.reports.figures.figure import COLOURS, Figure
from slotlab.reports.figures.panels import MOST_PANELS, panel, panels
from slotlab.reports.findings import Findings
from slotlab.reports.section import Section
from slotlab.reports.sections.stages import RETENTION

MOST_ROWS, MOST_TASKS, MOST_CELLS = 33, 16, 1024
MOST_WRITTEN = 16  # columns that have room for their numbers


def score_matrices(findings: Findings) -> list[Figure]:
    frames = {}
    for name, scores in findings.split("scores", findings.scored[:MOST_PANELS]).items():
        scores = scores[scores["position"] < MOST_ROWS]
        scores = scores.assign(x=pd.factorize(scores["task"])[0])
        if (scores.groupby("position")["stage"].nunique() > 1).any():
            scores = _numbered_as_met(scores, findings.visits[name])
        cells = scores[scores["x"] < MOST_TASKS].groupby(["position", "stage", "x", "task"])[
            "score"
        ]
        frame = cells.mean().reset_index().rename(columns={"position": "y", "task": "column"})
        stage, alone = frame.pop("stage"), frame["y"].max() == 1
        row = np.where(frame["y"] == 0, "at birth", "at the end" if alone else "after " + stage)
        frames[name] = frame.assign(row=row, text=frame["score"].map("{:.0%}".format))
    caption = (
        "The mean score on each task (columns) after each stage (rows). Where learners have orders "
        "of their own, tasks are numbered as each met them. A learner that ended inside a stage "
        f"counts in its row. Up to {MOST_ROWS - 1} stages and {MOST_TASKS} tasks are drawn."
    )
    caption += diverged_note(findings, "has no row after the stage that it was in", frames)
    chart, width = _heat_map(frames, "score", COLOURS[2], 110)
    title = "The task-by-task score matrix"
    return panels("score-matrices", title, caption, frames, findings.scored, chart, width)


def truth_tables(findings: Findings) -> list[Figure]:
    frames = {}
    for name, answers in findings.split("answers", findings.scored[:MOST_PANELS]).items():
        results = findings.by_condition[name]
        answers = answers[
            answers["seed"].isin(results.loc[results["status"] != "diverged", "seed"])
        ]
        frame = (
            answers.groupby(["task", "case", "target"], sort=False)["accuracy"].mean().reset_index()
        )
        frame = frame.head(MOST_CELLS).rename(columns={"task": "row", "case": "column"})
        ones = frame["accuracy"].where(frame["target"] == 1, 1 - frame["accuracy"])
        marks = np.where(frame["accuracy"] < 0.5, "*", "")
        if len(frame):
            frames[name] = frame.assign(
                x=pd.factorize(frame["column"])[0],
                answered_1=ones,
                text=ones.map("{:.2f}".format) + marks,
            )
    caption = (
        "The share of final answers that are 1, by operator (rows) and operands (columns). A star "
        f"marks a case that is mostly answered wrongly. Up to {MOST_CELLS:,} cases are drawn."
    )
    caption += diverged_note(findings, "is left out", findings.scored[:MOST_PANELS])
    chart, width = _heat_map(frames, "answered_1", COLOURS[4], 60)
    title = "The final truth table"
    return panels("truth-tables", title, caption, frames, findings.scored, chart, width)


def _numbered_as_met(scores: pd.DataFrame, visits: pd.DataFrame) -> pd.DataFrame:
    met = visits.drop_duplicates(["seed", "task"])[["seed", "task"]]
    rows = scores.drop(columns="x").merge(met.assign(x=met.groupby("seed").cumcount()))
    return rows.assign(
        task="task " + (rows["x"] + 1).astype(str), stage="stage " + rows["position"].astype(str)
    )


def _heat_map(
    frames: dict[str, pd.DataFrame], value: str, dark: str, margin: int
) -> tuple[Any, int]:
    """The chart of one panel, and its width."""
    columns = max((frame["x"].max() + 1 for frame in frames.values()), default=1)
    written = bool(columns <= MOST_WRITTEN)
    step = 44 if written else max(3, 768 // int(columns))
    plain: dict[str, Any] = {"ticks": False, "domain": False, "labelFontSize": 11}
    cells = panel(alt.Step(step), alt.Step(22)).encode(
        x=alt.X("column:N", title=None, sort=None).axis(
            labelAngle=0, labelLimit=step, labels=written, **plain
        ),
        y=alt.Y("row:N", title=None, sort=None).axis(labelLimit=margin, **plain),
    )
    chart = shaded(cells, value, dark, ["row:N", "column:N", "text:N"])
    chart = chart + cells.mark_text().encode(text="text:N") if written else alt.layer(chart)
    return chart, int(margin + step * columns)


SECTION = Section(RETENTION, lambda f: f.scored, figures=[score_matrices, truth_tables])
