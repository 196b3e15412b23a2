"""Time to solve, or a metric, against a setting that the grid steps through."""

import math
from typing import Any

import altair as alt
import pandas as pd

from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.charts import banded_lines, with_dots
from slotlab.reports.figures.figure import COLOURS, Figure, canvas, log_ticks
from slotlab.reports.findings import Findings
from slotlab.reports.measures import ERROR_COLUMNS
from slotlab.reports.section import Section
from slotlab.reports.sections.contrasts import CONTRASTS
from slotlab.reports.sections.outcomes.metrics import METRICS, metric_summary
from slotlab.reports.sections.stages.retention import retention_summary
from slotlab.reports.store.folder import varied
from slotlab.reports.store.names import slug
from slotlab.training.tables import RESULTS

FEWEST_POINTS = 3


def sweep(findings: Findings) -> list[Figure]:
    if findings.sequential:
        return _sweeps(findings, retention_summary(findings), "final_accuracy")
    if not findings.untimed:
        return _sweeps(findings, findings.summary, "restricted_mean_to_solved")
    figures = sweep(findings.timed) if findings.timed else []
    for leading, summary in metric_summary(findings).groupby("leading"):
        figures += _sweeps(findings, summary, str(leading))
    return figures


def _sweeps(findings: Findings, summary: pd.DataFrame, measure: str) -> list[Figure]:
    figures, summary = [], summary.set_index("condition")
    for key, values in varied(findings.settings).items():
        found = {
            k: series
            for k, series in findings.lines(key).items()
            if len(series) >= FEWEST_POINTS and series[0] in summary.index
        }
        lines = {name: line for line, series in found.items() for name in series}
        numeric = all(type(value) in (int, float) for value in values.values())
        if not (numeric and 0 < len(found) <= 2 * len(COLOURS)):
            continue
        rows = summary.loc[list(lines)]
        data = rows[[measure, f"{measure}_low", f"{measure}_high"]]
        data = data.set_axis(["value", "low", "high"], axis=1)
        if measure in ERROR_COLUMNS:  # a mean without the diverged would flatter a point
            data.loc[rows["diverged"] > 0] = math.nan
        data = data.assign(condition=list(lines.values()), time=[values[name] for name in lines])
        per_figure = math.ceil(len(found) / math.ceil(len(found) / len(COLOURS)))
        parts = data.groupby(pd.factorize(data["condition"])[0] // per_figure)
        figures += [_draw(findings, measure, key, part, k) for k, (_, part) in enumerate(parts)]
    return figures


def _draw(findings: Findings, measure: str, key: str, data: pd.DataFrame, part: int) -> Figure:
    steps = sorted(set(data["time"]))
    x: Any = alt.X("time:Q", title=key).axis(values=steps, format="~g")
    kind = "log" if 0 < 8 * steps[0] <= steps[-1] else "linear"
    x = x.scale(type=kind, domain=[steps[0], steps[-1]], nice=False)
    named = f"{measure.replace('_', '-')}-" if measure in METRICS else ""
    if measure != "restricted_mean_to_solved":
        column = RESULTS.column(measure)
        title, caption = column.heading, "Each is a mean over seeds."
        y = alt.Y("value:Q", title=title).scale(zero=False)
        y = y.axis(format="~%" if column.kind == "share" else ",~r")
    else:
        title = "Time to solve"
        caption = f"An unsolved learner counts as {findings.cap:,} {findings.unit}."
        ticks = log_ticks(data["value"].min() / 1.2, data["value"].max() * 1.2)
        y = alt.Y("value:Q", title=f"Restricted mean {findings.unit} to solve")
        y = y.scale(type="log", nice=False, padding=8).axis(
            values=ticks or alt.Undefined, format=","
        )
    chart = banded_lines(canvas(520, 300), list(data["condition"].unique()), x, y)
    if data["value"].isna().any():  # a point between two gaps has no line
        chart = with_dots(chart, canvas(520, 300))
    is_error = measure in ERROR_COLUMNS
    fate = "leaves its point with no mean" if is_error else "counts as wrong or unsolved"
    caption += diverged_note(findings, fate, data.index)
    file = f"sweep-{named}{slug(key)}" + (f"-{part + 1}" if part else "")
    return Figure(file, f"{title}, by {key}", f"With 95% bands. {caption}", data, chart)


SECTION = Section(CONTRASTS, figures=[sweep])
