"""The decision surfaces of median learners that have two inputs."""

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports.figures.figure import COLOURS, Figure, canvas
from slotlab.reports.findings import Findings
from slotlab.reports.section import Section
from slotlab.reports.sections.nets import WIRING

MOST_DRAWN = 6  # conditions whose median learner is shown


def surfaces(findings: Findings) -> list[Figure]:
    drawn = list(findings.split("surfaces").items())[:MOST_DRAWN]
    return [_surface(name, findings.slugs[name], rows) for name, rows in drawn]


def _surface(name: str, file: str, data: pd.DataFrame) -> Figure:
    cases, strips = (data[data["kind"] == kind] for kind in ("case", "strip"))
    reach = 1.08 * float(np.abs(cases[["x", "y"]].to_numpy()).max())
    sizes, side = sorted({*strips["units"], *cases["units"]}), 210
    x, y = (
        axis(f"{field}:Q", axis=None).scale(domain=[-reach, reach], nice=False)
        for axis, field in ((alt.X, "x"), (alt.Y, "y"))
    )
    plot = canvas(side, side).encode(x=x, y=y)
    tint = alt.Fill("response:N", legend=None).scale(domain=[0, 1], range=["white", "black"])
    dots = plot.transform_filter(alt.datum.kind == "case").mark_point(
        size=14, stroke="black", strokeWidth=0.6, opacity=1, aria=False
    )
    panels = [
        (
            plot.transform_filter((alt.datum.kind == "strip") & (alt.datum.units == int(size)))
            .mark_rule(color=COLOURS[2], strokeWidth=side / 80 + 0.3, aria=False)
            .encode(x2="x2:Q")
            + dots.encode(fill=tint)
        ).properties(title=f"{size} hidden unit{'' if size == 1 else 's'}", view={"stroke": "#ccc"})
        for size in sizes
    ]
    caption = (
        f"Seed {data['seed'].iloc[0]}, the median learner. It answers 1 in the shaded part. The "
        "dots are the training cases, and are black where 1 is right."
    )
    data, title = data.drop(columns="condition").round(4), f"The decision surface of {name}"
    return Figure(
        f"surface-{file}", title, caption, data, alt.concat(*panels, columns=4, spacing=12)
    )


SECTION = Section(WIRING, figures=[surfaces])
