"""What every figure shares. One specification gives the interactive chart, the SVG and the PDF."""

import functools
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import altair as alt
import pandas as pd

from slotlab.reports.figures.drawing import to_svg
from slotlab.reports.findings import Findings

# Okabe and Ito's colours, which stay apart under colour-blindness. The first five do so best.
COLOURS = ["#0072B2", "#D55E00", "#56B4E9", "#000000", "#E69F00", "#009E73", "#CC79A7", "#999999"]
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
        "labelLimit": 520,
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
    drawn: pd.DataFrame | None = None  # what the chart needs, if that is much less than `data`

    @functools.cached_property
    def specification(self) -> dict[str, Any]:
        data = self.data if self.drawn is None else self.drawn
        rows = json.loads(data.to_json(orient="records", double_precision=12))
        chart: dict[str, Any] = self.chart.to_dict(validate=False)
        return chart | {"config": STYLE, "datasets": chart.get("datasets", {}) | {"rows": rows}}

    @functools.cached_property
    def svg(self) -> str:
        return to_svg(self.specification)


def groups(findings: Findings) -> list[list[str]]:
    """Split the drawn conditions into groups that are small enough to tell apart by colour.

    Those that share a task stay together, unless that would leave the groups very small.
    """
    names, by_task = findings.conditions[:MOST_DRAWN], defaultdict(list)
    for name in names:
        task = [item for item in findings.settings[name].items() if item[0].startswith("task.")]
        by_task[repr(task)].append(name)
    apart = len(names) > len(COLOURS) and min(map(len, by_task.values())) >= len(COLOURS) // 2
    found = []
    for members in by_task.values() if apart else [names]:
        count = math.ceil(len(members) / len(COLOURS))
        ends = [len(members) * k // count for k in range(count + 1)]
        found += [members[first:last] for first, last in itertools.pairwise(ends)]
    return found


def drawn_conditions(findings: Findings) -> list[str]:
    return [name for group in groups(findings) for name in group]


def in_groups(
    draw: Callable[[Findings, list[str]], Figure | None],
) -> Callable[[Findings], list[Figure]]:
    """Decorate a function that draws some conditions, so that it draws one figure a group."""

    @functools.wraps(draw)
    def figures(findings: Findings) -> list[Figure]:
        drawn = [figure for names in groups(findings) if (figure := draw(findings, names))]
        if len(drawn) == 1:
            return drawn
        limited = len(findings.conditions) > MOST_DRAWN
        rest = f" Only the first {MOST_DRAWN} conditions are drawn." if limited else ""
        return [
            replace(
                f,
                name=f"{f.name}-{k}",
                title=f"{f.title} ({k} of {len(drawn)})",
                caption=f.caption + rest,
            )
            for k, f in enumerate(drawn, 1)
        ]

    return figures


def canvas(width: Any = WIDTH, height: Any = HEIGHT) -> Any:
    """An empty chart that reads its figure's data."""
    return alt.Chart(alt.NamedData("rows"), width=width, height=height)


def colour(conditions: Sequence[str], **legend: Any) -> alt.Color:
    columns = max(1, 110 // (max(map(len, conditions)) + 8))
    return alt.Color(
        "condition:N",
        scale=alt.Scale(domain=conditions, range=COLOURS),
        legend=alt.Legend(title=None, orient="top", columns=columns, **legend),
    )


def condition_axis(conditions: Sequence[str], labels: bool = True) -> Any:
    y = alt.Y("condition:N", title=None).scale(domain=conditions)
    return y.axis(ticks=False, domain=False, labels=labels, labelPadding=6)


def time_axis(findings: Findings, times: "pd.Series[Any]") -> Any:
    x = alt.X("time:Q", title=findings.unit.capitalize()).scale(type="log", nice=False)
    return x.axis(values=log_ticks(times.min(), times.max()), format=",")


def log_ticks(low: float, high: float) -> list[float]:
    steps = (1,) if high > 1000 * low else (1, 3) if high > 30 * low else (1, 2, 3, 5)
    ticks = (float(f"{step}e{power}") for power in range(-7, 39) for step in steps)
    return [tick for tick in ticks if low <= tick <= high]
