"""What each growing condition was told, and when it allocated slots."""

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.figure import Figure, canvas, condition_axis, drawn_conditions
from slotlab.reports.findings import Findings
from slotlab.reports.section import Section
from slotlab.reports.sections.stages import STAGES
from slotlab.reports.statistics import NOT_NEGATIVE, SHARE, spread
from slotlab.reports.tables.table import Cell, Layout, Table, condition_rows, decimal, percent

SOON = 5  # epochs after a boundary
LEARNERS, PANELS = 12, 9
PALE = ["#c6dbef", "#fdd0a2", "#c7e9c0", "#dadaeb", "#fcc5c0", "#ffeda0", "#b2e2e2", "#e7cbb1"]


def growth(findings: Findings) -> list[Table]:
    events = findings.table("events", findings.growing)
    boundary = events["epoch"].where((events["event"] == "stage") & (events["epoch"] > 0))
    since = events["epoch"] - boundary.groupby([events["condition"], events["seed"]]).ffill()
    soon = (since <= SOON)[events["event"] == "grow"].groupby(events["condition"])
    counts, shares, found = soon.size(), soon.mean(), []
    for name in findings.growing:
        results, settings = findings.by_condition[name], findings.settings[name]
        found.append(
            {"condition": name, "told": results["told"].iloc[0]}
            | {"old_slots": settings["growth.old_slots"]}
            | {"allocations": counts.get(name, 0) / len(results)}
            | {"soon": shares.get(name, float("nan")) if name in findings.scored else float("nan")}
            | spread(
                slots=statistics.mean(results["units"], NOT_NEGATIVE),
                used=statistics.mean(
                    (results["units_used"] / results["units"]).to_numpy(float, na_value=np.nan),
                    SHARE,
                ),
            )
            | {"at_cap": (results["units"] >= settings["growth.max_slots"]).mean()}
            | {"hit_cap": results["hit_cap"].mean()}
        )
    data = pd.DataFrame(found)
    layout: Layout = {
        "Is told": lambda row: Cell(row["told"]),
        "Old slots": lambda row: Cell(row["old_slots"]),
        "Allocations": ("allocations", decimal),
        "Soon after a boundary": ("soon", percent),
        "Slots at the end": ("slots", decimal),
        "Share of them used": ("used", percent),
        "Reached the cap": ("at_cap", percent),
        "Asked for more": ("hit_cap", percent),
    }
    rows = condition_rows(data, layout)
    note = (
        f"Means over learners. An allocation is soon after a boundary if it came within {SOON} "
        "epochs of a new stage. A slot is used if lesioning it costs accuracy; that is measured on "
        "the analysed seeds only. The last column is the share whose rule fired again at the cap."
    )
    note += diverged_note(findings, "counts with the slots that it had by then", findings.growing)
    return [Table("growth", "Allocation", note, data, rows)]


def allocations(findings: Findings) -> list[Figure]:
    conditions = [name for name in drawn_conditions(findings) if name in findings.growing]
    if not conditions:
        return []
    events = findings.table("events", conditions)
    names = list(dict.fromkeys(s for name in conditions for s in _stages(findings, name)))
    names.sort(key=lambda name: name == "final")
    by_stage = [_by_stage(findings, conditions, events, names)] if len(names) > 1 else []
    return [*by_stage, _timelines(findings, conditions, events, names)]


def _stages(findings: Findings, condition: str) -> list[str]:
    if condition in findings.streams:
        return list(findings.visits[condition]["stage"].unique())
    return [*(stage["name"] for stage in findings.stages[condition]), "final"]


def _by_stage(
    findings: Findings, conditions: list[str], events: pd.DataFrame, stages: list[str]
) -> Figure:
    counts = events[events["event"] == "grow"].value_counts(["condition", "stage"])
    data = pd.DataFrame(
        [
            (name, stage, counts.get((name, stage), 0) / len(findings.by_condition[name]))
            for name in conditions
            for stage in _stages(findings, name)
        ],
        columns=["condition", "stage", "allocations"],
    )
    x = alt.X("stage:N", title=None).scale(domain=stages)
    cells = canvas(alt.Step(min(62, max(28, 560 // len(stages)))), alt.Step(20)).encode(
        x=x.axis(
            orient="top", labelAngle=0 if len(stages) < 10 else -45, ticks=False, domain=False
        ),
        y=condition_axis(conditions),
    )
    most = max(1.0, data["allocations"].max())
    shade = alt.Color("allocations:Q", legend=None).scale(
        domain=[0, most], range=["#f7fbff", "#6baed6"]
    )
    chart = cells.mark_rect(stroke="white").encode(color=shade) + cells.mark_text().encode(
        text=alt.Text("allocations:Q", format=".2f")
    )
    caption = "Mean allocations for each learner, by the stage that it was in or was just entering."
    if "final" in stages:
        caption += " The final stage is the task itself."
    return Figure("allocations-by-stage", "Allocations in each stage", caption, data, chart)


def _timelines(
    findings: Findings, conditions: list[str], events: pd.DataFrame, stages: list[str]
) -> Figure:
    frames, panels = [], []
    colours = ["#e0e0e0" if s == "final" else PALE[k % len(PALE)] for k, s in enumerate(stages)]
    fill = alt.Color("stage:N", legend=alt.Legend(title=None, orient="top", columns=8))
    for number, name in enumerate(conditions[:PANELS]):
        learners = findings.by_condition[name].head(LEARNERS).set_index("seed")["epochs"]
        shown = events[(events["condition"] == name) & events["seed"].isin(learners.index)]
        spans = shown[shown["event"] == "stage"]
        if spans.empty:
            spans = pd.DataFrame(
                {"seed": learners.index, "epoch": 0, "stage": _stages(findings, name)[0]}
            )
        ends = spans.groupby("seed")["epoch"].shift(-1).fillna(spans["seed"].map(learners))
        rows = pd.concat([spans.assign(event="stage", until=ends), shown[shown["event"] == "grow"]])
        frames.append(rows.assign(condition=name, panel=number))
        last = rows.groupby("seed")["epoch"].max()
        reach = 1.1 * last.where(last > 0, learners).quantile(0.8)
        reach = learners.max() if name in findings.streams else reach
        x = alt.X("epoch:Q", title="Epochs").scale(domain=[0, float(reach)], nice=False)
        plot = (
            canvas(270, alt.Step(10))
            .transform_filter(alt.datum.panel == number)
            .encode(x=x.axis(tickCount=4, grid=False), y=alt.Y("seed:O", axis=None))
        )
        bars = plot.transform_filter(alt.datum.event == "stage").mark_bar(clip=True)
        marks = plot.transform_filter(alt.datum.event == "grow").mark_circle(
            color="black", size=22, opacity=1, clip=True
        )
        bars = bars.encode(x2="until:Q", color=fill.scale(domain=stages, range=colours))
        panels.append((bars + marks).properties(title=alt.Title(name, limit=270, fontSize=12)))
    data = pd.concat(frames)[["condition", "seed", "event", "stage", "epoch", "until", "panel"]]
    caption = (
        f"The first {LEARNERS} learners of each condition, a row each. Bars are stages, and dots "
        "are allocations. A panel ends soon after most of its learners' last such event."
    )
    if len(conditions) > PANELS:
        caption += f" The first {PANELS} growing conditions are drawn."
    chart = alt.concat(*panels, columns=3)
    return Figure("allocation-times", "Allocations against stage boundaries", caption, data, chart)


SECTION = Section(STAGES, lambda findings: findings.growing, [growth], [allocations])
