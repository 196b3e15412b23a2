"""For conditions that go by a metric: the metric, a slice of the loss, and the heads' kinship."""

import itertools

import altair as alt
import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.figure import COLOURS, MOST_DRAWN, Figure, canvas, condition_axis
from slotlab.reports.figures.panels import MOST_PANELS, panel, panels
from slotlab.reports.findings import Findings
from slotlab.reports.measures import ERRORS
from slotlab.reports.store.names import folder_names
from slotlab.reports.tables.metrics import HEADINGS, left_out, metric_summary
from slotlab.reports.tables.table import records

MOST_TREES = 2


def metric_dots(findings: Findings) -> list[Figure]:
    figures = []
    for key, own in metric_summary(findings).groupby("leading") if findings.untimed[1:] else []:
        test = str(key)
        labels = {
            row["condition"]: f"{row['condition']} ({left_out(row)})"
            for row in records(own)
            if row["diverged"] and test in ERRORS
        }
        parts = {"test": test} | (
            {} if test == "divergence" else {"training": test.replace("test", "train")}
        )
        data = pd.concat(
            own[["condition", column, f"{column}_low", f"{column}_high", "diverged"]]
            .set_axis(["condition", "value", "low", "high", "diverged"], axis=1)
            .head(MOST_DRAWN)
            .assign(rows=name)
            for name, column in parts.items()
        )
        drawn = data.replace({"condition": labels})
        legend = alt.Legend(title=None, orient="top") if len(parts) > 1 else None
        plot = canvas(440, alt.Step(20)).encode(
            y=condition_axis(list(drawn["condition"].unique())).axis(
                grid=True, ticks=False, domain=False
            ),
            color=alt.Color("rows:N", legend=legend).scale(domain=list(parts), range=COLOURS),
        )
        title = HEADINGS[test][0].removeprefix("Test ")
        x = alt.X("value:Q", title=title[0].upper() + title[1:]).scale(
            zero=False, nice=False, padding=10
        )
        chart = plot.mark_rule(strokeWidth=2).encode(x="low:Q", x2="high:Q") + plot.mark_point(
            size=55, filled=True, opacity=1
        ).encode(
            x=x.axis(format="~%" if "accuracy" in test else ",~r", tickCount=6),
            shape=alt.Shape("rows:N", legend=legend).scale(domain=list(parts)),
            tooltip=["condition:N", alt.Tooltip("value:Q", format=".4~g")],
        )
        caption = "The mean over seeds, with its 95% interval."
        if test not in ERRORS:
            caption += diverged_note(findings, "counts as wrong", own["condition"])
        file = test.replace("_", "-")
        figures.append(Figure(file, HEADINGS[test][0], caption, data, chart, drawn))
    return figures


def loss_slices(findings: Findings) -> list[Figure]:
    table = findings.table("slices", findings.conditions)
    if table.empty:
        return []
    table = table[np.isfinite(table["train_loss"]).groupby(table["condition"]).transform("any")]
    frames = {
        str(name): own.melt(["seed", "place"], ["train_loss", "test_loss"], "rows", "loss").replace(
            {"train_loss": "training", "test_loss": "test"}
        )
        for name, own in itertools.islice(table.groupby("condition", sort=False), MOST_PANELS // 2)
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
    return panels(
        "loss-slices",
        "The loss along a slice",
        caption,
        frames,
        list(frames),
        alt.layer(lines),
        290,
    )


def head_trees(findings: Findings) -> list[Figure]:
    table, files = findings.table("sharing", findings.conditions), folder_names(findings.conditions)
    groups = table.groupby("condition", sort=False)
    known = ((name, pairs) for name, pairs in groups if pairs["correlation"].notna().all())
    conditions = itertools.islice(known, MOST_TREES)
    return [_tree(str(name), files[str(name)], own) for name, own in conditions]


def _tree(name: str, file: str, pairs: pd.DataFrame) -> Figure:
    heads = list(dict.fromkeys([*pairs["head"], *pairs["other"]]))
    tree = hierarchy.dendrogram(
        hierarchy.linkage(1 - pairs["correlation"].to_numpy(), "average"), no_plot=True
    )
    places, heights = (np.array(tree[key]) for key in ("icoord", "dcoord"))
    floor = 0.9 * heights[heights > 0].min(initial=1)
    links = pd.DataFrame({"x": places.ravel(), "distance": heights.ravel().clip(floor)})
    links = links.assign(link=links.index // 4, order=links.index % 4)
    leaves = pd.DataFrame({"head": [heads[k] for k in tree["leaves"] or []], "distance": floor})
    data = pd.concat([links, leaves.assign(x=10 * leaves.index + 5)])
    plot = canvas(int(np.clip(24 * len(heads), 240, 960)), 200).encode(
        x=alt.X("x:Q", axis=None).scale(domain=[0, 10 * len(heads)], nice=False),
        y=alt.Y("distance:Q", title="1 − rank correlation")
        .scale(zero=False, nice=False)
        .axis(grid=False),
    )
    lines = plot.transform_filter("isValid(datum.link)").mark_line(color=COLOURS[0], strokeWidth=1)
    names = plot.transform_filter("isValid(datum.head)").mark_text(
        angle=270,
        align="right",
        baseline="middle",
        dx=-3,
        fontSize=8 if len(heads) > 60 else 12,
        limit=90,
    )
    chart = lines.encode(detail="link:N", order="order:Q") + names.encode(text="head:N")
    caption = "Average linkage, on how alike the heads' sensitivities to the hidden units are."
    return Figure(f"heads-{file}", f"A clustering of the tasks in {name}", caption, data, chart)
