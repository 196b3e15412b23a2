"""Learning curves."""

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports.bands import bands
from slotlab.reports.caveats import accuracy_note
from slotlab.reports.figures.charts import banded_lines
from slotlab.reports.figures.figure import Figure, canvas, in_groups, log_ticks, time_axis
from slotlab.reports.findings import Findings
from slotlab.reports.section import Notes, Section, small_print
from slotlab.reports.sections.learning import LEARNING
from slotlab.reports.store.folder import MOST_CURVES

NAMES = {"median": "value", "lower_quartile": "low", "upper_quartile": "high"}
LEAST_LOSS = 1e-7  # float32 can give exactly 0, which a log scale cannot show


@in_groups
def learning(findings: Findings, conditions: list[str]) -> Figure | None:
    if findings.sequential:  # its error curves show the switches, which a log scale would hide
        return None
    frames = []
    for condition in conditions:
        table = bands(findings.table("curves", [condition]))
        end = findings.by_condition[condition]["epochs"].quantile(0.75)
        table = table.iloc[: np.searchsorted(table.index, end) + 1]
        time = table.index * findings.scale[condition]
        for measure in ("loss", "accuracy"):
            band = pd.DataFrame(table[measure]).rename(columns=NAMES)
            band = band.clip(lower=LEAST_LOSS) if measure == "loss" else band
            frames.append(band.assign(condition=condition, measure=measure, time=time))
    columns = ["condition", "measure", "time", "value", "low", "high"]
    data = pd.concat(frames)[columns].replace(np.inf, np.nan)

    losses = data.loc[data["measure"] == "loss", ["low", "high"]]
    floor = np.floor(10 * data.loc[data["measure"] == "accuracy", "value"].min() - 0.1) / 10
    x = time_axis(findings, data["time"])
    axes = {
        "loss": alt.Y("value:Q", title="Loss")
        .scale(type="log", nice=False)
        .axis(values=log_ticks(losses["low"].min(), losses["high"].max()), format="~g"),
        "accuracy": alt.Y("value:Q", title="Accuracy")
        .scale(domain=[max(floor, 0), 1], zero=False)
        .axis(format="~%", tickCount=5),
    }
    panels = [
        banded_lines(canvas().transform_filter(alt.datum.measure == measure), conditions, x, y)
        for measure, y in axes.items()
        if data.loc[data["measure"] == measure, "value"].notna().any()
    ]
    caption = (
        "The median over seeds on the training stream, with the quartiles as a band. A learner "
        "that has stopped keeps its last value, and one that has diverged counts as the worst. "
        "Each curve ends when three quarters of its learners have stopped."
    )
    if max(len(findings.by_condition[name]) for name in conditions) > MOST_CURVES:
        caption += f" The first {MOST_CURVES:,} seeds of a condition are used."
    return Figure("learning-curves", "Learning curves", caption, data, alt.hconcat(*panels))


SECTION = Section(
    LEARNING, figures=[learning], notes=lambda f: Notes(small_print(accuracy_note(f).strip()))
)
