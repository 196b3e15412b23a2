"""The kinds of chart that several sections draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import pandas as pd

from slotlab.reports.figures.figure import COLOURS, DASHES, canvas, colour, condition_axis


def banded_lines(
    base: Any, conditions: Sequence[str], x: Any, y: Any, shape: str = "linear", dashed: bool = True
) -> Any:
    """Each condition's `value` within `low` and `high`. Lines differ in dash as well as colour."""
    key = colour(
        conditions, symbolType="stroke", symbolSize=700, symbolStrokeWidth=2, symbolOpacity=1
    )
    lines = base.mark_line(interpolate=shape, strokeWidth=1.8, clip=True).encode(
        x=x,
        y=y,
        color=key,
        tooltip=["condition:N", "time:Q", alt.Tooltip("value:Q", format=".3~g")],
    )
    if dashed:
        dashes = alt.Scale(domain=conditions, range=DASHES)
        lines = lines.encode(
            strokeDash=alt.StrokeDash("condition:N", scale=dashes, legend=key["legend"])
        )
    band = base.mark_area(interpolate=shape, opacity=0.15, clip=True)
    return band.encode(x=x, y="low:Q", y2="high:Q", color=key) + lines


def band_rows(time: Any, band: Sequence[Any], **labels: Any) -> pd.DataFrame:
    """The data of one line of `banded_lines`. `band` is its values, lows and highs."""
    value, low, high = band
    return pd.DataFrame({**labels, "time": time, "value": value, "low": low, "high": high})


def share_axis(title: str | None, ticks: int = 5) -> Any:
    return alt.Y("value:Q", title=title).scale(domain=[0, 1]).axis(format="%", tickCount=ticks)


def step_panels(
    field: str, titles: Mapping[str, str], conditions: list[str], x: Any, y: Any
) -> Any:
    """Step curves with bands, in a titled panel for each value of `field`."""
    panels = []
    for value, title in titles.items():
        plot = canvas().transform_filter(getattr(alt.datum, field) == value)
        panels.append(banded_lines(plot, conditions, x, y, "step-after").properties(title=title))
    return alt.hconcat(*panels)


def with_dots(lines: Any, base: Any, size: int = 30) -> Any:
    """Mark each point of a chart from `banded_lines`."""
    dots = base.mark_circle(size=size, opacity=1)
    return lines + dots.encode(x="time:Q", y="value:Q", color=lines.layer[1].encoding.color)


def interval_dots(
    data: pd.DataFrame, field: str, series: list[str], x: Any, tooltip: list[Any], opacity: float
) -> Any:
    """A row for each condition, with a dot and an interval for each value of `field`."""
    legend = alt.Legend(title=None, orient="top") if len(series) > 1 else None
    y = condition_axis(list(data["condition"].unique())).axis(grid=True, ticks=False, domain=False)
    tint = alt.Color(f"{field}:N", legend=legend).scale(domain=series, range=COLOURS)
    plot = canvas(440, alt.Step(20)).encode(y=y, color=tint)
    dots = plot.mark_point(size=55, filled=True, opacity=opacity).encode(
        x=x.scale(zero=False, nice=False, padding=10),
        shape=alt.Shape(f"{field}:N", legend=legend).scale(domain=series),
        tooltip=["condition:N", *tooltip],
    )
    return plot.mark_rule(strokeWidth=2).encode(x="low:Q", x2="high:Q") + dots


def shaded(cells: Any, field: str, dark: str, tooltip: list[Any]) -> Any:
    """A heat map of `field`, from white at 0 to `dark` at 1."""
    shade = alt.Color(f"{field}:Q", legend=None)
    shade = shade.scale(domain=[0, 1], range=["white", dark], interpolate="rgb")
    return cells.mark_rect(stroke="#e4e4e4", strokeWidth=0.5).encode(color=shade, tooltip=tooltip)
