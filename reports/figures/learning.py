"""Learning curves."""

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports.bands import bands
from slotlab.reports.figures.figure import Figure, banded_lines, canvas
from slotlab.reports.findings import Findings

NAMES = {"median": "value", "lower_quartile": "low", "upper_quartile": "high"}
LEAST_LOSS = 1e-7  # float32 can give exactly 0, which a log scale cannot show


def learning(findings: Findings) -> list[Figure]:
    frames = []
    for condition, curves in findings.table("curves").groupby("condition", sort=False):
        table = bands(curves)
        time = table.index * findings.scale[str(condition)]
        for measure in ("loss", "accuracy"):
            own = pd.DataFrame(table[measure]).rename(columns=NAMES)
            own = own.clip(lower=LEAST_LOSS) if measure == "loss" else own
            frames.append(own.assign(condition=str(condition), measure=measure, time=time))
    columns = ["condition", "measure", "time", "value", "low", "high"]
    data = pd.concat(frames)[columns].replace(np.inf, np.nan)

    x = (
        alt.X("time:Q", title=findings.unit.capitalize())
        .scale(type="log", nice=False)
        .axis(grid=False)
    )
    axes = {
        "loss": alt.Y("value:Q", title="Loss")
        .scale(type="log", nice=False)
        .axis(tickCount=4, format="~g"),
        "accuracy": alt.Y("value:Q", title="Accuracy")
        .scale(zero=False)
        .axis(format="~%", tickCount=6),
    }
    panels = [
        banded_lines(
            canvas().transform_filter(alt.datum.measure == measure),
            findings.conditions,
            x,
            y,
            "linear",
        )
        for measure, y in axes.items()
    ]
    caption = (
        "The median over seeds on the training stream, with the quartiles as a band. A learner "
        "that has stopped keeps its last value, and one that has diverged counts as the worst."
    )
    return [Figure("learning-curves", "Learning curves", caption, data, alt.hconcat(*panels))]
