"""Time to solve against a setting that the grid steps through."""

from typing import Any

import altair as alt
import pandas as pd

from slotlab.reports.figures.figure import COLOURS, Figure, banded_lines, canvas, log_ticks
from slotlab.reports.findings import Findings
from slotlab.reports.folder import slug, varied

FEWEST_POINTS = 3


def sweep(findings: Findings) -> list[Figure]:
    figures, summary = [], findings.summary.set_index("condition")
    for key, values in varied(findings.settings).items():
        lines = {name: _line(name, key, value) for name, value in values.items()}
        lines = {name: line for name, line in lines.items() if line != name}
        points = pd.Series(lines, dtype=object).value_counts()
        numeric = all(type(value) in (int, float) for value in values.values())
        if numeric and 0 < len(points) <= len(COLOURS) and points.min() >= FEWEST_POINTS:
            columns = {"": "value", "_low": "low", "_high": "high"}
            data = pd.DataFrame(
                {
                    v: summary.loc[list(lines), f"restricted_mean_to_solved{k}"]
                    for k, v in columns.items()
                }
            )
            data = data.assign(
                condition=list(lines.values()), time=[values[name] for name in lines]
            )
            figures.append(_draw(findings, key, data))
    return figures


def _line(name: str, key: str, value: object) -> str:
    """A condition's name without its point on this axis of the grid."""
    point = {f"{label}={value}" for label in (key, key.partition(".")[2])}
    return ", ".join(part for part in name.split(", ") if part not in point) or "all"


def _draw(findings: Findings, key: str, data: pd.DataFrame) -> Figure:
    steps = sorted(set(data["time"]))
    x: Any = alt.X("time:Q", title=key).axis(values=steps, format="~g")
    kind = "log" if 0 < 8 * steps[0] <= steps[-1] else "linear"
    x = x.scale(type=kind, domain=[steps[0], steps[-1]], nice=False)
    y = alt.Y("value:Q", title=f"Restricted mean {findings.unit} to solve")
    ticks = log_ticks(data["value"].min() / 1.2, data["value"].max() * 1.2)
    y = y.scale(type="log", nice=False, padding=8).axis(values=ticks or alt.Undefined, format=",")
    chart = banded_lines(canvas(520, 300), list(data["condition"].unique()), x, y, "linear")
    caption = f"With 95% bands. An unsolved learner counts as {findings.cap:,} {findings.unit}."
    return Figure(f"sweep-{slug(key)}", f"Time to solve, by {key}", caption, data, chart)
