"""Gates and memory over a sample sequence."""

import json
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports.figures.figure import COLOURS, Figure, canvas

MOST_UNITS = 32
ROW, MOST_POINTS = 11, 200
X = alt.X("step:O", axis=None)


def trace_figure(condition: str, file: str, table: pd.DataFrame, lead: str) -> Figure:
    data = table[table["unit"] <= MOST_UNITS]
    data = data.assign(panel=pd.factorize(data["activation"])[0])
    wrong = (alt.datum.response != alt.datum.expected) & (alt.datum.expected != "-")
    if data["expected"].str.contains(".", regex=False).any():  # a number is never exactly right
        wrong = alt.datum.step < 0
    marked = alt.when(wrong).then(alt.value(COLOURS[1])).otherwise(alt.value("black"))
    column = alt.Step(
        max(26, 8 + 9 * int(max(data[k].str.len().max() for k in ("symbol", "expected"))))
    )
    panels = [
        _letters(column, "symbol", "symbol", fontWeight="bold"),
        _letters(column, "expected", "right answer"),
        _letters(column, "response", "response").encode(color=marked),
        *(_heat_map(column, rows) for _, rows in data.groupby("panel")),
    ]
    caption = (
        f"{lead} Each row is a slot or a unit, and a dark gate is open. A trace shows what is "
        "active, not what is used."
    )
    if len(data) < len(table):
        caption += f" Only the first {MOST_UNITS} rows of each are drawn."
    chart = alt.vconcat(*panels, spacing=7).resolve_scale(color="independent")
    return Figure(f"trace-{file}", f"Inside {condition}", caption, data, chart)


def long_trace(table: pd.DataFrame) -> Figure:
    """A line for each unit of `memory`, or else of the last activation."""
    names = list(table["activation"].unique())
    name = "memory" if "memory" in names else names[-1]
    rows = table[(table["activation"] == name) & (table["unit"] <= len(COLOURS))]
    stride = -(-rows["step"].max() // MOST_POINTS)
    stretch = rows.assign(step=(rows["step"] - 1) // stride * stride + 1).groupby(["step", "unit"])
    data = stretch["value"].agg(["min", "max", "mean"]).replace([-np.inf, np.inf], np.nan)
    plot = canvas(800, 220).encode(
        x=alt.X("step:Q", title="Step").scale(nice=False),
        color=alt.Color("unit:N", legend=alt.Legend(orient="top")).scale(range=COLOURS),
    )
    chart = plot.mark_area(opacity=0.15).encode(y="min:Q", y2="max:Q") + plot.mark_line(
        strokeWidth=1.2
    ).encode(y=alt.Y("mean:Q", title=name))
    caption = f"The first {len(COLOURS)} units at most."
    if stride > 1:
        caption += f" Lines are means over {stride} steps, and bands their range."
    return Figure("long-trace", "The whole string", caption, data.reset_index(), chart)


def _letters(column: alt.Step, field: str, title: str, **font: Any) -> Any:
    return (
        canvas(column, 14)
        .transform_filter((alt.datum.panel == 0) & (alt.datum.unit == 1))
        .transform_calculate(row=json.dumps(title))
        .mark_text(fontSize=13, **font)
        .encode(
            x=X, y=alt.Y("row:N", title=None).axis(ticks=False, domain=False), text=f"{field}:N"
        )
    )


def _heat_map(column: alt.Step, rows: pd.DataFrame) -> Any:
    """One activation by step and unit: grey if within 0 and 1, like a gate, or else two colours."""
    values = rows["value"][np.isfinite(rows["value"])]
    if values.between(0, 1).all():
        ends, colours = [0.0, 1.0], ["white", "black"]
    else:
        reach = max(1.0, values.abs().max())
        ends, colours = [-reach, reach], [COLOURS[0], "white", COLOURS[1]]
    scale = alt.Scale(
        domain=np.linspace(ends[0], ends[1], len(colours)).tolist(),
        range=colours,
        interpolate="rgb",
    )
    length = int(np.clip(ROW * rows["unit"].max() - 8, 24, 80))
    legend = alt.Legend(
        title=None,
        values=ends,
        format=".2~r",
        labelFontSize=10,
        gradientLength=length,
        gradientThickness=10,
    )
    level = {"titleAngle": 0, "titleAlign": "right", "titleBaseline": "middle", "titleX": -22}
    axis = {"ticks": False, "domain": False, "labelFontSize": 9, **level}
    return (
        canvas(column, alt.Step(ROW))
        .transform_filter(alt.datum.panel == int(rows["panel"].iloc[0]))
        .mark_rect(stroke="#e4e4e4", strokeWidth=0.5, aria=False)
        .encode(
            x=X,
            y=alt.Y("unit:O", title=rows["activation"].iloc[0], axis=axis),
            color=alt.Color("value:Q", scale=scale, legend=legend),
            tooltip=["symbol:N", "unit:O", alt.Tooltip("value:Q", format=".3f")],
        )
    )
