"""How much of training is a plateau, and whether it ends as slots take on their variables."""

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note, quoted
from slotlab.reports.course import DEDICATED, LEVELS, RISE
from slotlab.reports.figures.figure import Figure, canvas, colour, groups, log_ticks
from slotlab.reports.findings import Findings, once
from slotlab.reports.section import Role, Section, says
from slotlab.reports.sections.learning import DURING_LEARNING
from slotlab.reports.statistics import NOT_NEGATIVE, SHARE, spread
from slotlab.reports.tables.table import (
    Layout,
    Row,
    Table,
    condition_rows,
    decimal,
    estimate,
    percent,
    records,
    signed,
    whole,
)

MOST_SPOKEN = 6  # conditions


@once
def slots_tracked(findings: Findings) -> list[str]:
    measures = {name: rows["measure"].unique() for name, rows in findings.course.items()}
    return [name for name, found in measures.items() if any("dedicated/" in m for m in found)]


@once
def plateaus(findings: Findings) -> list[Table]:
    found = []
    for name in slots_tracked(findings):
        spans, scale = findings.plateaus(name), findings.scale[name]
        epochs = findings.by_condition[name].set_index("seed")["epochs"][spans.index]
        length = spans["end"] - spans["start"]
        both = spans[spans["ended"] & np.isfinite(spans["assigned"])]
        lag = (both["assigned"] - both["end"]).to_numpy() * scale
        found.append(
            {"condition": name, "learners": len(spans)}
            | spread(
                length=statistics.mean(length * scale, NOT_NEGATIVE),
                share=statistics.mean(length / epochs, SHARE),
                assigned=statistics.share(spans["assigned"].to_numpy(), epochs.max()),
                lag=statistics.median(lag, np.inf),
                correlation=statistics.rank_correlation(
                    both["assigned"].to_numpy(), both["end"].to_numpy()
                ),
            )
        )
    data = pd.DataFrame(found)
    layout: Layout = {
        "Learners": ("learners", whole),
        f"Plateau, in {findings.unit}": ("length", whole),
        "Share of training": ("share", percent),
        "Ever assigned": ("assigned", percent),
        "Median lag after its end": ("lag", signed),
        "Rank correlation with its end": ("correlation", decimal),
    }
    rows = condition_rows(data, layout)
    note = (
        f"A learner's plateau is its slowest rise by {RISE:.0%} of the way from the majority "
        f"baseline to no errors, among those that begin below {LEVELS[-1]:.0%} of the way. So a "
        f"learner that improves at an even pace has one of {RISE:.0%} of its training. Slots are "
        "assigned once each of the task's variables has a slot from which it is more readable, by "
        f"{DEDICATED}, than any other is. The last two columns count only learners that got there."
    )
    note += diverged_note(findings, "counts up to then", slots_tracked(findings))
    return [Table("plateaus", "The plateau, and the assignment of slots", note, data, rows)]


def plateau_ends(findings: Findings) -> list[Figure]:
    conditions = [name for name in groups(findings)[0] if name in slots_tracked(findings)]
    if not conditions:
        return []
    tables = {name: findings.plateaus(name).head(256) for name in conditions}
    data = pd.concat(tables, names=["condition", "seed"]).reset_index()
    data = data[data["ended"] & np.isfinite(data["assigned"])]
    if data.empty:
        return []
    times = data[["end", "assigned"]].to_numpy(float)
    ends = [float(times.min() / 1.2), float(times.max() * 1.2)]
    x, y = (
        axis(f"{field}:Q", title=title)
        .scale(type="log", domain=ends, nice=False)
        .axis(values=log_ticks(*ends))
        for axis, field, title in (
            (alt.X, "end", "Epoch at which the plateau ends"),
            (alt.Y, "assigned", "Epoch at which slots are assigned"),
        )
    )
    diagonal = {"x": ends[0], "y": ends[0], "x2": ends[1], "y2": ends[1]}
    chart = canvas(340, 340).mark_circle(opacity=0.5, size=24).encode(
        x=x, y=y, color=colour(conditions, symbolOpacity=1), tooltip=["condition:N", "seed:Q"]
    ) + alt.Chart(alt.InlineData(values=[{}])).mark_rule(color="#777", strokeDash=[3, 3]).encode(
        **{key: alt.datum(value) for key, value in diagonal.items()}
    )
    caption = (
        "Each dot is a learner that did both, from the first 256 of a condition. If the plateau "
        "ended as slots were assigned, the dots would lie on the line."
    )
    title = "The plateau's end against the assignment of slots"
    return [Figure("plateau-ends", title, caption, data, chart)]


def in_words(findings: Findings) -> str:
    return " ".join(map(_plateau, records(plateaus(findings)[0].data[:MOST_SPOKEN])))


def _plateau(row: Row) -> str:
    share = estimate(row, "share", percent)
    interval = f" ({share.aside})" if share.aside else ""
    return (
        f"In {quoted(row['condition'])}, the plateau was {share.text} of training{interval}, and "
        f"slots were assigned in {percent(row['assigned'])} of learners."
    )


SECTION = Section(
    DURING_LEARNING,
    slots_tracked,
    [plateaus],
    [plateau_ends],
    timed_sentences=says(Role.DETAIL, in_words),
)
