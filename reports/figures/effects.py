"""A forest plot of the contrasts."""

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports.figures.figure import COLOURS, Figure, canvas
from slotlab.reports.findings import Findings
from slotlab.reports.measures import MEASURES
from slotlab.reports.tables.contrasts import labels
from slotlab.reports.tables.table import records

NARROW_TICKS = (0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2)
WIDE_TICKS = (0.01, 0.05, 0.2, 0.5, 1, 2, 5, 20, 100)
FARTHEST = 200  # an interval may reach 0 or infinity


def effects(findings: Findings) -> list[Figure]:
    found = [row for row in records(findings.contrasts) if MEASURES[row["measure"]].is_time]
    if not found:
        return []
    (heading, names), columns = labels(found), ["ratio", "ratio_low", "ratio_high"]
    data = pd.DataFrame(found)[columns].assign(contrast=names)
    ends = data[columns].to_numpy()
    ends = ends[(ends > 0) & (ends < np.inf)]
    reach = min(1.08 * float(np.max([ends, 1 / ends], initial=1.1)), FARTHEST)
    drawn = data.assign(**{key: data[key].clip(1 / reach, reach) for key in columns})
    ticks = WIDE_TICKS if reach > 2.2 else NARROW_TICKS

    title = f"Ratio of restricted mean {findings.unit} (below 1 is sooner)"
    x = (
        alt.X("ratio:Q", title=title)
        .scale(type="log", domain=[1 / reach, reach], nice=False)
        .axis(values=[tick for tick in ticks if 1 / reach <= tick <= reach], format="~g")
    )
    plot = canvas(420, alt.Step(28 if len(found) < 12 else 18))
    rows = plot.encode(
        y=alt.Y("contrast:N", title=None).scale(domain=names).axis(ticks=False, domain=False)
    )
    chart = (
        plot.mark_rule(color="#777", strokeDash=[3, 3]).encode(x=alt.datum(1))
        + rows.mark_rule(color=COLOURS[0], strokeWidth=2).encode(x="ratio_low:Q", x2="ratio_high:Q")
        + rows.mark_circle(color=COLOURS[0], size=70, opacity=1).encode(
            x=x, tooltip=["contrast:N", alt.Tooltip("ratio:Q", format=".3f")]
        )
    )
    caption = f"{heading}. " * (heading != "Contrast") + "Each ratio, with its 95% interval."
    if not drawn.equals(data):
        caption += " One that reaches the edge goes on beyond it."
    return [Figure("effect-sizes", "Effect sizes", caption, data, chart, drawn)]
