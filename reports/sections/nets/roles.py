"""Slots allocated against slots used, and what each is used for."""

import altair as alt
import pandas as pd

from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.figure import COLOURS, Figure, canvas, condition_axis, drawn_conditions
from slotlab.reports.findings import Findings
from slotlab.reports.section import Heading, Section

PLAIN = {"other": "#c9b98f", "relay": "#888888", "unused": "#dddddd"}
MOST_SLOTS = 8


def roles(findings: Findings) -> list[Figure]:
    drawn = drawn_conditions(findings)
    slots = findings.table("slots", drawn)
    if slots.empty:
        return []
    learners = slots.groupby("condition")["seed"].nunique()
    conditions = [name for name in drawn if name in learners]
    variables = sorted(set(slots["role"]) - set(PLAIN))
    order = [*variables, *PLAIN]
    data = slots.value_counts(["condition", "slot", "role"], sort=False).reset_index()
    data["share"] = data["count"] / data["condition"].map(learners)
    data["order"] = data["role"].map(order.index)

    colours = [COLOURS[k % 5] for k in range(len(variables))] + list(PLAIN.values())
    fill = alt.Color("role:N", legend=alt.Legend(title=None, orient="top", columns=7))
    shared = {
        "y": condition_axis(conditions),
        "color": fill.scale(domain=order, range=colours),
        "order": alt.Order("order:Q"),
        "tooltip": ["condition:N", "role:N", alt.Tooltip("share:Q", format=".2f")],
    }
    totals = pd.DataFrame(data.groupby(["condition", "role", "order"])["share"].sum()).reset_index()
    x = alt.X("share:Q", title="Slots in a learner at the end, as a mean").axis(tickMinStep=1)
    usage = Figure(
        "slots-used",
        "Slots allocated and slots used",
        "A bar is the slots that a learner has, and all but its palest part are used: lesioning "
        "them costs accuracy. A relay is needed, but its memory is not. A slot whose memory is "
        "needed is named after the task variable that it holds, if one can be read from it. "
        f"Up to {learners.max():,} learners of a condition were analysed, solved or not."
        + diverged_note(findings, "is not analysed", drawn),
        totals,
        canvas(480, alt.Step(18)).mark_bar().encode(x=x, **shared),
    )
    count = min(MOST_SLOTS, data["slot"].max())
    x = alt.X("share:Q", title=None).scale(domain=[0, 1]).axis(format="%", values=[0, 1])
    panels = [
        canvas(min(200, 480 // count), alt.Step(18))
        .transform_filter(alt.datum.slot == slot)
        .mark_bar()
        .encode(x=x, **shared | {"y": condition_axis(conditions, labels=slot == 1)})
        .properties(title=f"Slot {slot}")
        for slot in range(1, count + 1)
    ]
    caption = "The share of learners in which a slot has each role. Slots count in order of birth."
    if data["slot"].max() > MOST_SLOTS:
        caption += f" The first {MOST_SLOTS} are drawn."
    chart = alt.hconcat(*panels, spacing=14)
    return [usage, Figure("slot-roles", "Each slot's role", caption, data, chart)]


SECTION = Section(Heading("slots", "What the slots do"), figures=[roles])
