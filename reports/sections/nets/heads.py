"""Each head's score, and how far the heads rely on the same hidden units."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.figure import COLOURS, Figure, canvas
from slotlab.reports.findings import Findings
from slotlab.reports.section import Heading, Role, Section, says
from slotlab.reports.tables.table import (
    Cell,
    Layout,
    Row,
    Table,
    condition_rows,
    estimate,
    percent,
    records,
    small,
    whole,
)

MOST_HEADS, MOST_ROWS = 4, 32  # of a condition, and of the table
MOST_TREES = 2


def extra_heads(findings: Findings) -> list[Table]:
    table = findings.table("heads")
    if table.empty:
        return []
    status = table.merge(findings.results[["condition", "seed", "status"]], how="left")["status"]
    worst = np.where(table["measure"] == "accuracy", 0, np.nan)
    table["test_score"] = table["test_score"].mask(status == "diverged", pd.Series(worst))
    parts: Any = table.groupby(["condition", "head", "measure"], sort=False)
    data = parts.agg(score=("test_score", "mean"), epoch=("epoch", "median")).reset_index()
    layout: Layout = {
        "Head": lambda row: Cell(row["head"]),
        "Test score": _score_cell,
        "Median epoch": ("epoch", whole),
    }
    shown = data.groupby("condition", sort=False).head(MOST_HEADS).head(MOST_ROWS)
    rows = condition_rows(shown, layout)
    note = "Each head at its own best epoch on the validation rows, if there are any. "
    note += "The file tables/heads.csv has them all."
    fate = "has wrong classes, and is left out of an RMSE"
    note += diverged_note(findings, fate, data["condition"].unique())
    return [Table("heads", "Each head", note, data, rows)]


def _score_cell(row: Row) -> Cell:
    show = percent if row["measure"] == "accuracy" else small
    return Cell(estimate(row, "score", show).text, row["measure"])


def sharing(findings: Findings) -> list[Table]:
    table = findings.table("sharing", findings.conditions)
    if table.empty or table["shared"].isna().all():
        return []
    pairs = table.dropna(subset="shared").groupby(["condition", "shared"])["correlation"]
    data = pd.DataFrame(pairs.describe()[["count", "mean", "25%", "75%"]]).reset_index()
    layout: Layout = {
        "Variables shared": ("shared", "{:.0f}".format),
        "Pairs": ("count", whole),
        "Rank correlation": lambda r: Cell(
            f"{r['mean']:z.3f}", f"{r['25%']:z.3f} to {r['75%']:z.3f}"
        ),
    }
    rows = condition_rows(data, layout)
    note = (
        "The rank correlation between two outputs' sensitivities to the hidden units, as a mean "
        f"over {table['nets'].min():,} nets and then over pairs. Small figures are quartiles."
    )
    note += diverged_note(findings, "has no sensitivities", data["condition"].unique())
    return [Table("sharing-by-variables", "Sharing against relatedness", note, data, rows)]


def sharing_lead(findings: Findings) -> str:
    return " ".join(
        f"In “{name}”, two outputs' sensitivities to the hidden units had a rank correlation of "
        + ", ".join(f"{row['mean']:z.2f} with {row['shared']:.0f}" for row in records(rows))
        + " variables in common."
        for table in sharing(findings)
        for name, rows in list(table.data.groupby("condition"))[:2]
    )


def head_trees(findings: Findings) -> list[Figure]:
    sharing = findings.split("sharing", findings.conditions)
    known = [name for name, pairs in sharing.items() if pairs["correlation"].notna().all()]
    return [_tree(name, findings.slugs[name], sharing[name]) for name in known[:MOST_TREES]]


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


SECTION = Section(
    Heading("heads", "The heads"),
    tables=[extra_heads, sharing],
    figures=[head_trees],
    sentences=says(Role.RESULT, sharing_lead),
)
