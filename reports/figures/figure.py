"""What every figure shares. One specification gives the interactive chart, the SVG and the PDF."""

import itertools
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import altair as alt
import pandas as pd

from slotlab.reports.findings import Findings

# Okabe and Ito's colours, which stay apart under colour-blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
DASHES = [[1, 0], [6, 2], [2, 2], [8, 2, 2, 2], [10, 4]]
WIDTH, HEIGHT = 380, 250
MOST_DRAWN = 96  # conditions

STYLE = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 12,
        "titleFontSize": 13,
        "titleFontWeight": "normal",
        "gridColor": "#ececec",
        "labelLimit": 420,
    },
    "legend": {
        "labelFontSize": 12,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "labelLimit": 420,
    },
    "title": {"fontSize": 13, "anchor": "start", "frame": "group"},
}


@dataclass(frozen=True)
class Figure:
    name: str  # of its files
    title: str
    caption: str
    data: pd.DataFrame
    chart: Any  # drawn from `canvas()`

    def specification(self) -> dict[str, Any]:
        rows = json.loads(self.data.to_json(orient="records", double_precision=12))
        return {**self.chart.to_dict(validate=False), "config": STYLE, "datasets": {"rows": rows}}


def in_groups(draw: Callable[[Findings, list[str]], Figure]) -> Callable[[Findings], list[Figure]]:
    """Draw as many figures as it takes for each condition to have a colour of its own."""

    def figures(findings: Findings) -> list[Figure]:
        names = findings.conditions[:MOST_DRAWN]
        count = math.ceil(len(names) / len(COLOURS))
        ends = [len(names) * k // count for k in range(count + 1)]
        drawn = [draw(findings, names[first:last]) for first, last in itertools.pairwise(ends)]
        if count == 1:
            return drawn
        rest = f" Only the first {MOST_DRAWN} conditions are drawn." * (
            names != findings.conditions
        )
        return [
            replace(
                f,
                name=f"{f.name}-{k}",
                title=f"{f.title} ({k} of {count})",
                caption=f.caption + rest,
            )
            for k, f in enumerate(drawn, 1)
        ]

    return figures


def canvas(width: Any = WIDTH, height: Any = HEIGHT) -> Any:
    return alt.Chart(alt.NamedData("rows"), width=width, height=height)


def colour(conditions: Sequence[str], **legend: Any) -> alt.Color:
    columns = max(1, 110 // (max(map(len, conditions)) + 8))
    return alt.Color(
        "condition:N",
        scale=alt.Scale(domain=conditions, range=COLOURS),
        legend=alt.Legend(title=None, orient="top", columns=columns, **legend),
    )


def banded_lines(base: Any, conditions: Sequence[str], x: alt.X, y: alt.Y, shape: str) -> Any:
    """Each condition's `value` within `low` and `high`. Lines differ in dash as well as colour."""
    key = colour(
        conditions, symbolType="stroke", symbolSize=700, symbolStrokeWidth=2, symbolOpacity=1
    )
    lines = base.mark_line(interpolate=shape, strokeWidth=1.8, clip=True).encode(
        x=x,
        y=y,
        color=key,
        strokeDash=alt.StrokeDash(
            "condition:N", scale=alt.Scale(domain=conditions, range=DASHES), legend=key["legend"]
        ),
        tooltip=["condition:N", "time:Q", alt.Tooltip("value:Q", format=".3~g")],
    )
    band = base.mark_area(interpolate=shape, opacity=0.15, clip=True)
    return band.encode(x=x, y="low:Q", y2="high:Q", color=key) + lines
