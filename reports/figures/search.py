"""A search's history, and each setting's effect."""

from typing import Any

import altair as alt
import pandas as pd

from slotlab.reports.figures.figure import Figure, canvas, colour, in_groups
from slotlab.reports.findings import Findings
from slotlab.reports.search import LOWER_IS_BETTER, SCORE_NAMES, levels, searches

MOST_DOTS = 300  # of a condition


@in_groups
def history(findings: Findings, conditions: list[str]) -> Figure | None:
    found = {name: own for name, own in searches(findings).items() if name in conditions}
    if not found:
        return None
    settings, table = next(iter(found.values()))[0], findings.table("search", list(found))
    data = table.drop_duplicates(["condition", "trial"], keep="last")
    data = data[["condition", "trial", "status", "epochs", "score"]]
    whole = data["score"].where(data["status"] == "complete").groupby(data["condition"])
    best = whole.cummin() if settings["score"] in LOWER_IS_BETTER else whole.cummax()
    data = data.assign(best=best.groupby(data["condition"]).ffill())
    x = alt.X("trial:Q", title="Trial").scale(nice=False, padding=8).axis(tickMinStep=1, grid=False)
    tint = colour(list(found), symbolOpacity=1)
    y: Any = alt.Y("score:Q", title=SCORE_NAMES.get(settings["score"], settings["score"]))
    kind = "log" if settings["score"] in SCORE_NAMES else "linear"
    y = y.scale(type=kind, nice=False, padding=10, **({} if kind == "log" else {"zero": False}))
    plot = canvas().encode(x=x, color=tint)
    scores = plot.mark_line(interpolate="step-after", strokeWidth=1.4).encode(y="best:Q")
    scores += (
        plot.transform_filter(alt.datum.status == "complete")
        .mark_circle(size=36, opacity=0.8)
        .encode(y=y, tooltip=["condition:N", "trial:Q", "score:Q"])
    )
    rungs = plot.mark_circle(size=24, opacity=0.6).encode(
        y=alt.Y("epochs:O", title="Epochs at which it was last judged", sort="descending"),
        yOffset=alt.YOffset("condition:N").scale(padding=1),
    )
    caption = "Each trial that reached the cap, with the best so far as a line."
    stopped = data["epochs"].nunique() > 1
    caption += " On the right, how far every trial got." * stopped
    chart = alt.hconcat(scores, rungs) if stopped else scores
    return Figure("search-history", "The history of the search", caption, data, chart)


@in_groups
def setting_effects(findings: Findings, conditions: list[str]) -> Figure | None:
    found = {name: own for name, own in searches(findings).items() if name in conditions}
    frames, ranges = [], dict[str, Any]()
    for name, (settings, trials) in found.items():
        for key in (k for k in settings["ranges"] if k in trials and trials[k].notna().any()):
            ranges[key], own = settings["ranges"][key], trials.dropna(subset=key)
            named = not pd.api.types.is_numeric_dtype(own[key])
            points = pd.DataFrame({"value": own[key], "standing": own["standing"]})
            means = points.groupby(levels(own[key]).to_numpy()).agg(
                {"value": "first" if named else "median", "standing": "mean"}
            )
            rows = pd.concat(
                [points.head(MOST_DOTS).assign(kind="trial"), means.assign(kind="mean")]
            )
            rows = rows.rename(columns={"value": "choice"}) if named else rows
            frames.append(rows.assign(condition=name, setting=key))
    if not frames:
        return None
    y = alt.Y("standing:Q", title="Standing").scale(domain=[0, 1]).axis(format="%", tickCount=3)
    panels = []
    for key, spec in ranges.items():
        ((kind, values),) = spec.items()
        if kind == "choice":
            x: Any = alt.X("choice:N", title=key, sort=None).axis(labelAngle=0, labelLimit=80)
        else:
            scale = {"type": "log"} if "log" in kind else {"zero": False}
            x = alt.X("value:Q", title=key).scale(domain=values, nice=False, **scale)
            x = x.axis(tickCount=3, format="~g", grid=False, labelOverlap=True)
        plot = canvas(250, 160).encode(x=x, y=y, color=colour(list(found), symbolOpacity=1))
        dots, means_of = (
            plot.transform_filter((alt.datum.setting == key) & (alt.datum.kind == kind))
            for kind in ("trial", "mean")
        )
        line = (
            means_of.mark_tick(thickness=3, orient="horizontal")
            if kind == "choice"
            else means_of.mark_line()
        )
        panels.append(dots.mark_circle(size=14, opacity=0.35) + line)
    caption = (
        "A dot is a trial, and a line joins the means. Its standing is its rank in its own "
        "condition: by how far it got, and then by its score. The best is at the top."
    )
    chart = alt.concat(*panels, columns=3)
    return Figure("search-effects", "Each setting's effect", caption, pd.concat(frames), chart)
