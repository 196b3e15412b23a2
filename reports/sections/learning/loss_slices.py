"""The loss along a line through a median learner's first and final weights."""

import itertools

import altair as alt
import numpy as np

from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.figure import COLOURS, Figure
from slotlab.reports.figures.panels import MOST_PANELS, panel, panels
from slotlab.reports.findings import Findings
from slotlab.reports.section import Section
from slotlab.reports.sections.learning import LEARNING


def loss_slices(findings: Findings) -> list[Figure]:
    table = findings.table("slices", findings.conditions)
    if table.empty:
        return []
    table = table[np.isfinite(table["train_loss"]).groupby(table["condition"]).transform("any")]
    frames = {
        str(name): rows.melt(
            ["seed", "place"], ["train_loss", "test_loss"], "rows", "loss"
        ).replace({"train_loss": "training", "test_loss": "test"})
        for name, rows in itertools.islice(table.groupby("condition", sort=False), MOST_PANELS // 2)
    }
    key = alt.Legend(title=None, orient="top", symbolType="stroke")
    lines = (
        panel(230, 140)
        .mark_line()
        .encode(
            x=alt.X("place:Q", title="From birth (0) to the end (1)")
            .scale(nice=False)
            .axis(values=[0, 0.5, 1]),
            y=alt.Y("loss:Q", title="Loss").axis(tickCount=4),
            color=alt.Color("rows:N", legend=key).scale(domain=["test", "training"], range=COLOURS),
            strokeDash=alt.StrokeDash("rows:N", legend=key).scale(domain=["test", "training"]),
        )
    )
    caption = (
        "The main loss of each condition's median learner, on the straight line through its first "
        f"and its final weights. Up to {MOST_PANELS // 2} conditions are drawn."
    )
    caption += diverged_note(findings, "has no such line")
    title, chart = "The loss along a slice", alt.layer(lines)
    return panels("loss-slices", title, caption, frames, list(frames), chart, 290)


SECTION = Section(LEARNING, figures=[loss_slices])
