"""A cascade's error as units are installed, and its wiring."""

import math
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports.caveats import diverged_note, quoted
from slotlab.reports.figures.charts import banded_lines
from slotlab.reports.figures.figure import COLOURS, Figure, canvas, in_groups
from slotlab.reports.findings import Findings
from slotlab.reports.section import Role, Section, says
from slotlab.reports.sections.nets import WIRING

MOST_DRAWN = 6  # conditions whose median learner is shown
ERROR_TITLES = {"loss": "Mean squared error", "errors": "Cases wrong"}


@in_groups
def error_by_units(findings: Findings, conditions: list[str]) -> Figure | None:
    conditions, frames = [name for name in conditions if name in findings.cascades], []
    if not conditions:
        return None
    curves = findings.table("curves", conditions)
    curves["errors"] = 1 - curves["accuracy"]
    for name, rows in curves.groupby("condition", sort=False):
        last = rows.drop_duplicates(["seed", "units"], keep="last")
        for measure in ERROR_TITLES:
            values = last.pivot(index="units", columns="seed", values=measure).ffill()
            quartiles = values.quantile([0.25, 0.5, 0.75], axis=1).T
            quartiles = quartiles.set_axis(["low", "value", "high"], axis=1).reset_index(
                names="time"
            )
            frames.append(quartiles.assign(condition=name, measure=measure))
    x = alt.X("time:Q", title="Hidden units").axis(tickMinStep=1, tickCount=8)
    panels = [
        banded_lines(
            canvas().transform_filter(alt.datum.measure == measure),
            conditions,
            x,
            alt.Y("value:Q", title=title).axis(format="~%" if measure == "errors" else "~g"),
        )
        for measure, title in ERROR_TITLES.items()
    ]
    caption = (
        "On the training cases, after the last output phase at each size: the median over seeds, "
        "with the quartiles as a band. A net that has stopped keeps its last value."
    )
    caption += diverged_note(findings, "keeps its last finite loss, and is wrong", conditions)
    title = "Error against installed units"
    return Figure("error-by-units", title, caption, pd.concat(frames), alt.hconcat(*panels))


def median_cascades(findings: Findings) -> list[Figure]:
    seeds = findings.table("traces").groupby("condition")["seed"].first()
    wired = [name for name in findings.cascades if name in seeds]
    drawn = wired[:: max(1, math.ceil(len(wired) / MOST_DRAWN))]
    return [_wiring(findings, name, seeds[name]) for name in drawn]


def _wiring(findings: Findings, name: str, seed: int) -> Figure:
    learner, file = findings.learner(name, seed), findings.slugs[name]
    hidden, readout = learner["weights/hidden"][0], learner["weights/readout"][0]
    units, inputs = int(learner["fixed/model/installed"].sum()), hidden.shape[1] - len(hidden)
    sources = ["bias", *(f"in {k}" for k in range(1, inputs)), *map(str, range(1, units + 1))]
    kinds = np.where(learner["fixed/model/gaussian"][0] > 0, " (Gaussian)", "")
    rows = []
    for k in range(units):
        weights = [
            *hidden[k, : inputs + k],
            *learner.get("weights/loops", np.zeros((1, 0)))[0, k : k + 1],
        ]
        target = f"unit {k + 1}{kinds[k]}"
        rows += [(target, *pair) for pair in zip(sources, weights, strict=False) if pair[1]]
    for k, weights in enumerate(readout):
        rows += [(f"output {k + 1}", *pair) for pair in zip(sources, weights, strict=False)]
    data = pd.DataFrame(rows, columns=["target", "source", "weight"])
    size = data["weight"].abs()
    data = data.assign(sign=np.where(data["weight"] < 0, "negative", "positive"))
    data = data.assign(share=size / size.groupby(data["target"]).transform("max"))
    step = int(np.clip(800 // len(sources), 6, 22))
    plain: dict[str, Any] = {"ticks": False, "domain": False, "grid": True}
    chart = (
        canvas(alt.Step(step), alt.Step(step))
        .mark_square(opacity=1)
        .encode(
            x=alt.X("source:N", title="From the bias, an input or a unit")
            .scale(domain=sources)
            .axis(labelAngle=-90, labelOverlap=True, **plain),
            y=alt.Y("target:N", title=None)
            .scale(domain=list(data["target"].unique())[::-1])
            .axis(labelOverlap=True, **plain),
            size=alt.Size("share:Q", legend=None).scale(domain=[0, 1], range=[2, (step - 3) ** 2]),
            color=alt.Color("sign:N", legend=alt.Legend(title=None, orient="top")).scale(
                domain=["positive", "negative"], range=COLOURS[1::-1]
            ),
            tooltip=["target:N", "source:N", alt.Tooltip("weight:Q", format=".3g")],
        )
    )
    caption = (
        f"Seed {seed}, the median learner. A square is a connection, and its area is its weight's "
        "size, relative to the largest in its row. Only the outputs' rows learn once installed."
    )
    if "weights/loops" in learner:
        caption += " A square from a unit to itself is its loop."
    return Figure(f"wiring-{file}", f"The wiring of {name}", caption, data, chart)


def sizes_in_words(findings: Findings) -> str:
    few = len(findings.cascades) <= MOST_DRAWN
    return " ".join(_cascade(name, findings) for name in findings.cascades) if few else ""


def _cascade(name: str, findings: Findings) -> str:
    results = findings.by_condition[name]
    units, epochs = results["units"], results["epochs"].mean()
    solved = (results["status"] == "solved").sum()
    return (
        f"In {quoted(name)}, {solved:,} of {len(results):,} solved it. The mean net had "
        f"{units.mean():.1f} hidden units (range {units.min()} to {units.max()}) and took "
        f"{epochs:,.0f} epochs."
    )


SECTION = Section(
    WIRING,
    lambda findings: findings.cascades,
    figures=[error_by_units, median_cascades],
    timed_sentences=says(Role.FILLER, sizes_in_words),
)
