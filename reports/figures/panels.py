"""Figures with a small panel for each condition."""

import textwrap
from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd

from slotlab.reports.figures.figure import Figure

MOST_PANELS = 24
PAGE = 1020  # pixels


def panels(
    name: str,
    title: str,
    caption: str,
    frames: dict[str, pd.DataFrame],
    among: Sequence[str],
    chart: Any,
    width: int,
) -> list[Figure]:
    """Repeat `chart` for each condition in `frames`, which holds the first few of `among`.

    `width` is that of one panel with its axis, in pixels.
    """
    if not frames:
        return []
    data = pd.concat(
        [rows.assign(condition=key) for key, rows in frames.items()], ignore_index=True
    )
    drawn = data.assign(panel=pd.factorize(data["condition"])[0]).drop(columns="condition").round(4)
    charts = (
        chart.transform_filter(alt.datum.panel == k).properties(
            title=alt.Title(textwrap.wrap(key, width // 8)[:3], fontSize=12)
        )
        for k, key in enumerate(frames)
    )
    grid = alt.concat(
        *charts, data=alt.NamedData("rows"), columns=max(1, PAGE // width), spacing=18
    )
    if len(among) > MOST_PANELS:
        caption += f" The first {MOST_PANELS} conditions are drawn."
    return [Figure(name, title, caption, data, grid, drawn)]


def panel(width: Any, height: Any) -> Any:
    """An empty chart for `panels`, which gives it one condition's data."""
    return alt.Chart(width=width, height=height)
