"""Errors by trial type, beside the majority baseline."""

from typing import Any

import altair as alt
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.figure import Figure, canvas, colour, in_groups
from slotlab.reports.findings import FIXATION, Findings
from slotlab.reports.section import Section
from slotlab.reports.sections.learning import LEARNING
from slotlab.reports.tables.table import percent


@in_groups
def errors(findings: Findings, conditions: list[str]) -> Figure | None:
    table = findings.table("errors", conditions)
    table, rows = table[table["trials"] > 0], []
    if table.empty:
        return None
    for (condition, kind), counts in table.groupby(["condition", "trial_type"], sort=False):
        rate = statistics.mean(counts["errors"] / counts["trials"], statistics.SHARE)
        totals: dict[Any, Any] = counts[["trials", "errors", "majority_errors"]].sum().to_dict()
        rows.append({"condition": condition, "trial_type": kind, **rate._asdict(), **totals})
    data = pd.DataFrame(rows)
    totals_by_type = data.groupby("trial_type")[["majority_errors", "trials"]].transform("sum")
    scored = ~(data["trial_type"].eq(FIXATION) & data["condition"].isin(list(findings.fixation)))
    data["majority"] = (totals_by_type["majority_errors"] / totals_by_type["trials"]).where(scored)

    height = alt.Step(min(14, 48 // len(conditions)))
    kinds = list(data["trial_type"].unique())
    y = (
        alt.Y("trial_type:N", title=None)
        .scale(domain=kinds, paddingInner=0.25)
        .axis(ticks=False, labelPadding=6)
    )
    learners = canvas(560, height).encode(
        y=y, yOffset=alt.YOffset("condition:N").scale(domain=conditions)
    )
    rate_axis = alt.X("value:Q", title="Errors on the final test").axis(format="~%", tickCount=6)
    bars = learners.mark_bar().encode(
        x=rate_axis,
        color=colour(conditions),
        tooltip=["condition:N", "trial_type:N", "errors:Q", "trials:Q"],
    )
    whiskers = learners.mark_rule(color="#222").encode(x="low:Q", x2="high:Q")
    baseline = (
        canvas(160, height)
        .mark_bar(color="#999", stroke="#999")
        .encode(
            x=alt.X("max(majority):Q", title="Errors of the majority baseline")
            .scale(domain=[0, 1])
            .axis(format="%", values=[0, 0.5, 1]),
            y=y.axis(labels=False, ticks=False),
            yOffset=alt.YOffset("condition:N").scale(domain=conditions, paddingInner=0),
        )
    )
    overall = percent(1 - data["majority_errors"].sum() / data["trials"][scored].sum())
    caption = (
        "Each learner's final weights, frozen, on the final test: the mean error rate over seeds, "
        "with a 95% interval. The baseline, on its own scale, always gives the commonest response, "
        f"and is right on {overall} of {'steps' if scored.all() else 'decisions'}."
    )
    caption += diverged_note(findings, "counts as wrong", conditions)
    chart = alt.hconcat(bars + whiskers if data["low"].notna().any() else bars, baseline)
    return Figure("errors-by-trial-type", "Errors by trial type", caption, data, chart)


# A stream's trial types are its tasks, which the score matrix shows.
SECTION = Section(LEARNING, lambda findings: not findings.sequential, figures=[errors])
