"""Gates and memory over a sample sequence."""

import json

import altair as alt
import pandas as pd

from slotlab.reports.figures.figure import Figure, canvas
from slotlab.reports.findings import Findings
from slotlab.reports.folder import folder_names

MOST_CONDITIONS, MOST_UNITS = 8, 32
CELL = 26


def traces(findings: Findings) -> list[Figure]:
    files = folder_names(findings.conditions)
    learners = list(findings.table("traces").groupby("condition", sort=False))
    return [_trace(str(name), files[str(name)], own) for name, own in learners[:MOST_CONDITIONS]]


def _trace(condition: str, file: str, table: pd.DataFrame) -> Figure:
    data = table[table["unit"] <= MOST_UNITS]
    data = data.assign(panel=pd.factorize(data["activation"])[0], wrong=_wrong(data))
    width, x = alt.Step(CELL), alt.X("step:O", axis=None)

    def text_row(field: str, title: str, colour: object) -> object:
        return (
            canvas(width, 14)
            .transform_filter((alt.datum.panel == 0) & (alt.datum.unit == 1))
            .transform_calculate(row=json.dumps(title))
            .mark_text(fontSize=13, fontWeight="bold" if field == "symbol" else "normal")
            .encode(
                x=x,
                y=alt.Y("row:N", title=None).axis(ticks=False, domain=False),
                text=f"{field}:N",
                color=colour,
            )
        )

    marked = alt.when(alt.datum.wrong).then(alt.value("#D55E00")).otherwise(alt.value("#222"))
    panels = [
        text_row("symbol", "symbol", alt.value("#222")),
        text_row("expected", "right answer", alt.value("#222")),
        text_row("response", "response", marked),
    ]
    for panel, own in data.groupby("panel"):
        gate = own["value"].dropna().between(0, 1).all()
        reach = max(1.0, own["value"][own["value"].abs() < float("inf")].abs().max())
        scale = (
            alt.Scale(scheme="greys", domain=[0, 1])
            if gate
            else alt.Scale(scheme="redblue", domain=[-reach, reach], reverse=True)
        )
        units = int(own["unit"].max())
        legend = alt.Legend(
            title=None,
            gradientLength=max(24, min(11 * units, 88) - 8),
            gradientThickness=10,
            labelFontSize=10,
            values=[0, 1] if gate else [-reach, reach],
            format=".2~r",
        )
        y = alt.Y("unit:O", title=own["activation"].iloc[0]).axis(
            ticks=False,
            domain=False,
            labelFontSize=9,
            titleAngle=0,
            titleAlign="right",
            titleBaseline="middle",
            titleX=-22,
        )
        panels.append(
            canvas(width, alt.Step(11))
            .transform_filter(alt.datum.panel == panel)
            .mark_rect(stroke="white", strokeWidth=0.5)
            .encode(
                x=x,
                y=y,
                color=alt.Color("value:Q", scale=scale, legend=legend),
                tooltip=["symbol:N", "unit:O", alt.Tooltip("value:Q", format=".3f")],
            )
        )
    caption = (
        f"Seed {data['seed'].iloc[0]}, this condition's median learner, with its final weights. Each "
        "row is a slot or a unit, and a dark gate is open. A trace shows what is active, not what is used."
    )
    caption += f" Only the first {MOST_UNITS} rows of each are drawn." * (len(data) < len(table))
    chart = alt.vconcat(*panels, spacing=7).resolve_scale(color="independent")  # type: ignore[arg-type]
    return Figure(f"trace-{file}", f"Inside {condition}", caption, data, chart)


def _wrong(data: pd.DataFrame) -> "pd.Series[bool]":
    return (data["response"] != data["expected"]) & (data["expected"] != "-")
