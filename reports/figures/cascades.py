"""A cascade's error as units are installed, its wiring, and its decision surfaces."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.figure import COLOURS, Figure, banded_lines, canvas, in_groups
from slotlab.reports.findings import Findings
from slotlab.reports.store.names import folder_names

MOST_DRAWN = 6  # conditions whose median learner is shown
MEASURES = {"loss": "Mean squared error", "errors": "Cases wrong"}


@in_groups
def error_by_units(findings: Findings, conditions: list[str]) -> Figure | None:
    conditions, frames = [name for name in conditions if name in findings.cascades], []
    if not conditions:
        return None
    curves = findings.table("curves", conditions).assign(errors=lambda own: 1 - own["accuracy"])
    for name, own in curves.groupby("condition", sort=False):
        last = own.drop_duplicates(["seed", "units"], keep="last")
        for measure in MEASURES:
            values = last.pivot(index="units", columns="seed", values=measure).ffill()
            quartiles = values.quantile([0.25, 0.5, 0.75], axis=1).T.set_axis(
                ["low", "value", "high"], axis=1
            )
            frames.append(
                quartiles.reset_index(names="time").assign(condition=name, measure=measure)
            )
    x = alt.X("time:Q", title="Hidden units").axis(tickMinStep=1, tickCount=8)
    panels = [
        banded_lines(
            canvas().transform_filter(alt.datum.measure == measure),
            conditions,
            x,
            alt.Y("value:Q", title=title).axis(format="~%" if measure == "errors" else "~g"),
            "linear",
        )
        for measure, title in MEASURES.items()
    ]
    caption = (
        "On the training cases, after the last output phase at each size: the median over seeds, "
        "with the quartiles as a band. A net that has stopped keeps its last value."
    )
    caption += diverged_note(findings, "keeps its last finite loss, and is wrong", conditions)
    title = "Error against installed units"
    return Figure("error-by-units", title, caption, pd.concat(frames), alt.hconcat(*panels))


def median_cascades(findings: Findings) -> list[Figure]:
    files, figures = folder_names(findings.conditions), []
    seeds = findings.table("traces").groupby("condition")["seed"].first()
    wired = [name for name in findings.cascades if name in seeds]
    for name in wired[:: max(1, -(-len(wired) // MOST_DRAWN))]:
        figures.append(_wiring(name, files[name], seeds[name], findings.learner(name, seeds[name])))
    surfaces = list(findings.table("surfaces").groupby("condition", sort=False))[:MOST_DRAWN]
    return figures + [_surfaces(str(name), files[str(name)], own) for name, own in surfaces]


def _wiring(name: str, file: str, seed: int, learner: dict[str, Any]) -> Figure:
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
    step, plain = (
        int(np.clip(800 // len(sources), 6, 22)),
        {"ticks": False, "domain": False, "grid": True},
    )
    chart = (
        canvas(alt.Step(step), alt.Step(step))
        .mark_square(opacity=1)
        .encode(
            x=alt.X("source:N", title="From the bias, an input or a unit")
            .scale(domain=sources)
            .axis(labelAngle=-90, labelOverlap=True, **plain),  # type: ignore[call-overload]
            y=alt.Y("target:N", title=None)
            .scale(domain=list(data["target"].unique())[::-1])
            .axis(labelOverlap=True, **plain),  # type: ignore[call-overload]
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
    caption += " A square from a unit to itself is its loop." * ("weights/loops" in learner)
    return Figure(f"wiring-{file}", f"The wiring of {name}", caption, data, chart)


def _surfaces(name: str, file: str, data: pd.DataFrame) -> Figure:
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
        ).properties(title=f"{size} hidden unit{'s' * int(size != 1)}", view={"stroke": "#ccc"})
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
