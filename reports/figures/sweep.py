"""Time to solve, or final accuracy, against a setting that the grid steps through."""

import math
from typing import Any

import altair as alt
import pandas as pd

from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.figure import COLOURS, Figure, banded_lines, canvas, log_ticks
from slotlab.reports.findings import Findings
from slotlab.reports.measures import ERRORS
from slotlab.reports.store.folder import varied
from slotlab.reports.store.names import slug
from slotlab.reports.tables.metrics import HEADINGS, metric_summary

FEWEST_POINTS = 3


def sweep(findings: Findings) -> list[Figure]:
    if not findings.untimed or findings.sequential:
        measure = "final_accuracy" if findings.sequential else "restricted_mean_to_solved"
        return _sweeps(
            findings, findings.retention if findings.sequential else findings.summary, measure
        )
    figures = sweep(findings.timed) if findings.timed else []
    for leading, summary in metric_summary(findings).groupby("leading"):
        figures += _sweeps(findings, summary, str(leading))
    return figures


def _sweeps(findings: Findings, summary: pd.DataFrame, measure: str) -> list[Figure]:
    figures, summary = [], summary.set_index("condition")
    for key, values in varied(findings.settings).items():
        found = {
            k: own
            for k, own in findings.lines(key).items()
            if len(own) >= FEWEST_POINTS and own[0] in summary.index
        }
        names, lines = list(found), {name: line for line, own in found.items() for name in own}
        numeric = all(type(value) in (int, float) for value in values.values())
        if numeric and 0 < len(names) <= 2 * len(COLOURS):
            columns = {"": "value", "_low": "low", "_high": "high"}
            data = pd.DataFrame(
                {v: summary.loc[list(lines), measure + k] for k, v in columns.items()}
            )
            if measure in ERRORS:  # the mean of those that did not diverge would flatter a point
                data.loc[summary.loc[list(lines), "diverged"] > 0] = math.nan
            data = data.assign(
                condition=list(lines.values()), time=[values[name] for name in lines]
            )
            part = pd.factorize(data["condition"])[0] // math.ceil(
                len(names) / math.ceil(len(names) / len(COLOURS))
            )
            figures += [
                _draw(findings, measure, key, own, k)
                for k, (_, own) in enumerate(data.groupby(part))
            ]
    return figures


def _draw(findings: Findings, measure: str, key: str, data: pd.DataFrame, part: int) -> Figure:
    steps = sorted(set(data["time"]))
    x: Any = alt.X("time:Q", title=key).axis(values=steps, format="~g")
    kind = "log" if 0 < 8 * steps[0] <= steps[-1] else "linear"
    x = x.scale(type=kind, domain=[steps[0], steps[-1]], nice=False)
    named = f"{measure.replace('_', '-')}-" * (measure in HEADINGS)
    if measure != "restricted_mean_to_solved":
        title, caption = HEADINGS.get(measure, ["Final accuracy"])[0], "Each is a mean over seeds."
        y = (
            alt.Y("value:Q", title=title)
            .scale(zero=False)
            .axis(format="~%" if "accuracy" in measure else ",~r")
        )
    else:
        title = "Time to solve"
        caption = f"An unsolved learner counts as {findings.cap:,} {findings.unit}."
        ticks = log_ticks(data["value"].min() / 1.2, data["value"].max() * 1.2)
        y = alt.Y("value:Q", title=f"Restricted mean {findings.unit} to solve")
        y = y.scale(type="log", nice=False, padding=8).axis(
            values=ticks or alt.Undefined, format=","
        )
    chart = banded_lines(canvas(520, 300), list(data["condition"].unique()), x, y, "linear")
    if data["value"].isna().any():  # a point between two gaps has no line
        dots = canvas(520, 300).mark_circle(size=30, opacity=1)
        chart += dots.encode(x="time:Q", y="value:Q", color=chart.layer[1].encoding.color)
    fate = "leaves its point with no mean" if measure in ERRORS else "counts as wrong or unsolved"
    caption += diverged_note(findings, fate, data.index)
    return Figure(
        f"sweep-{named}{slug(key)}" + f"-{part + 1}" * (part > 0),
        f"{title}, by {key}",
        f"With 95% bands. {caption}",
        data,
        chart,
    )
