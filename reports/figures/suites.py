"""Each test suite, the search for failures, and relearning."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.figures.figure import (
    COLOURS,
    DASHES,
    Figure,
    banded_lines,
    canvas,
    condition_axis,
    drawn_conditions,
    groups,
    in_groups,
    log_ticks,
)
from slotlab.reports.findings import Findings
from slotlab.reports.generalisation import MOMENTS
from slotlab.reports.store.names import folder_names
from slotlab.reports.tables.suites import WHEN
from slotlab.reports.tables.verdicts import DOMAINS, reach

POINTS = 120


def suite_figures(findings: Findings) -> list[Figure]:
    figures, files = [], folder_names(findings.suites.declared)
    for name, settings in findings.suites.declared.items():
        if "lengths" in settings or "noise" in settings:
            figures += in_groups(lambda f, own, name=name: _by_level(f, own, name, files[name]))(  # type: ignore[misc]
                findings
            )
        else:
            figures += _dots(findings, name, files[name])
    return figures


def _means(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    parts: Any = rows.dropna(subset="accuracy").groupby(keys, sort=False)["accuracy"]
    return pd.DataFrame(
        [(*key, len(own), *statistics.mean(own, statistics.SHARE)) for key, own in parts],
        columns=[*keys, "learners", "value", "low", "high"],
    )


def _by_level(findings: Findings, conditions: list[str], name: str, file: str) -> Figure | None:
    rows = findings.suites.rows(name)
    rows = rows[rows["condition"].isin(conditions) & rows["level"].notna()]
    if rows.empty:
        return None
    data = _means(rows, ["condition", "moment", "level"]).rename(columns={"level": "time"})
    conditions, levels = list(data["condition"].unique()), sorted(set(data["time"]))
    references = findings.suites.reference_rows(name, conditions[0])
    for reference, own in references.items():
        means = own.groupby("level")["accuracy"].mean()
        known = pd.DataFrame({"time": means.index, "value": means.to_numpy()})
        data = pd.concat([data, known.assign(condition=reference, moment="reference")])
    lengths = rows["part"].iloc[0] == "length"
    x = alt.X("time:Q", title="Length of the loop" if lengths else "Noise on each input")
    x = x.scale(type="log" if lengths else "linear", nice=False, padding=6)
    x = x.axis(values=levels, format="~g", labelOverlap=True, grid=False)
    y = alt.Y("value:Q", title="Accuracy").axis(format="~%", tickCount=5)
    y = y.scale(domain=[np.floor(50 * data["value"].min()) / 50 - 0.005, 1], nice=False)
    plot, panels = canvas(270, 220), []
    key = alt.Legend(title=None, orient="bottom", symbolStrokeColor="#888", symbolSize=500)
    beside = (
        plot.transform_filter(alt.datum.moment == "reference")
        .mark_line(color="#888", strokeWidth=1, clip=True)
        .encode(
            x=x,
            y=y,
            strokeDash=alt.StrokeDash("condition:N", legend=key).scale(
                domain=list(references), range=DASHES[::-1][2:]
            ),
        )
    )
    for moment in (moment for moment in MOMENTS if moment in set(data["moment"])):
        own = plot.transform_filter(alt.datum.moment == moment)
        chart = banded_lines(own, conditions, x, y, "linear", dashed=not references)
        dots = own.mark_circle(size=22, opacity=1).encode(
            x="time:Q", y="value:Q", color=chart.layer[1].encoding.color
        )
        panels.append(
            (chart + dots + beside if references else chart + dots).properties(title=WHEN[moment])
        )
    caption = "Frozen weights: the mean over the learners that got there, with a 95% band."
    caption += f" The grey references trained on the task of {conditions[0]}." * bool(references)
    caption += diverged_note(findings, "is wrong at the end", conditions)
    return Figure(f"suite-{file}", f"The suite “{name}”", caption, data, alt.hconcat(*panels))


def _dots(findings: Findings, name: str, file: str) -> list[Figure]:
    rows = findings.suites.rows(name)
    rows = rows[rows["condition"].isin(drawn_conditions(findings))]
    data = _means(rows, ["condition", "moment", "part"])
    if data.empty:
        return []
    withheld = "withheld" in set(data["part"])
    if withheld:
        data = data[data["moment"] == "end"]
        for condition in {findings.suites.split(c): c for c in data["condition"]}.values():
            for reference, own in findings.suites.reference_rows(name, condition).items():
                label = f"{reference}, {findings.suites.split(condition)}"
                if reference != "majority":
                    data = pd.concat([data, _means(own, ["part"]).assign(condition=label)])
    data["series"] = data["part"] if withheld else data["moment"].map(WHEN).str.lower()
    series = ["seen", "withheld"] if withheld else [text.lower() for text in WHEN.values()]
    key = alt.Legend(title=None, orient="top")
    plot = canvas(440, alt.Step(20)).encode(
        y=condition_axis(list(data["condition"].unique())).axis(
            grid=True, ticks=False, domain=False
        ),
        color=alt.Color("series:N", legend=key).scale(domain=series, range=COLOURS),
    )
    x = alt.X("value:Q", title="Accuracy").scale(zero=False, nice=False, padding=10)
    chart = plot.mark_rule(strokeWidth=2).encode(x="low:Q", x2="high:Q") + plot.mark_point(
        size=55, filled=True, opacity=0.85
    ).encode(
        x=x.axis(format="~%", tickCount=6),
        shape=alt.Shape("series:N", legend=key).scale(domain=series),
        tooltip=["condition:N", "learners:Q", alt.Tooltip("value:Q", format=".2%")],
    )
    caption = "Frozen weights: the mean over learners, with its 95% interval."
    caption += " Final weights, on matched steps. Each response counts equally." * withheld
    caption += diverged_note(findings, "is wrong at the end")
    return [Figure(f"suite-{file}", f"The suite “{name}”", caption, data, chart)]


@in_groups
def refutations(findings: Findings, conditions: list[str]) -> Figure | None:
    table = findings.verdicts[findings.verdicts["condition"].isin(conditions)]
    if table.empty:
        return None
    end = max(table[key].max() for key in ("pumped_to", "searched_to", "exhaustive_to"))
    end = max(end, table["length"].fillna(2).max())
    at, frames = np.unique(np.geomspace(1, end, POINTS).round()), []
    for (condition, domain), own in table.groupby(["condition", "domain"], sort=False):
        lengths = own["length"].to_numpy(float, na_value=np.inf)
        value, high, low = (1 - edge for edge in statistics.kaplan_meier(lengths, end, at))
        columns = {"time": at, "value": value, "low": low, "high": high}
        frames.append(pd.DataFrame({"condition": condition, "domain": domain, **columns}))
    x = alt.X("time:Q", title="Symbols").scale(type="log", nice=False)
    x = x.axis(values=log_ticks(1, end), format=",")
    y = alt.Y("value:Q", title="Not refuted").scale(domain=[0, 1]).axis(format="%", tickCount=5)
    names = list(table["condition"].unique())
    panels = [
        banded_lines(
            canvas().transform_filter(alt.datum.domain == domain), names, x, y, "step-after"
        ).properties(title=f"The {domain} domain")
        for domain in DOMAINS
    ]
    caption = f"The share of learners with no witness this short, with 95% bands. {reach(table)}"
    title = "Survival under the search"
    return Figure("refutations", title, caption, pd.concat(frames), alt.hconcat(*panels))


def relearning_curves(findings: Findings) -> list[Figure]:
    figures, times = [], findings.relearning
    tests = folder_names(dict.fromkeys(test for _, test in times))
    for test, (number, group) in ((t, g) for t in tests for g in enumerate(groups(findings))):
        if not (names := [name for name in group if (name, test) in times]):
            continue
        everyone = np.concatenate([times[name, test].to_numpy().ravel() for name in names])
        cap = min(map(findings.longest_life, names))
        end = min(cap, np.ceil(1.2 * np.quantile(everyone, 0.98, method="higher")))
        at, frames = np.linspace(0, end, POINTS), []
        for name, start in ((name, start) for name in names for start in ("trained", "fresh")):
            edges = statistics.kaplan_meier(times[name, test][start].to_numpy(), cap, at)
            columns = dict(zip(("value", "low", "high"), edges, strict=True))
            frames.append(pd.DataFrame({"condition": name, "start": start, "time": at, **columns}))
        x = alt.X("time:Q", title=f"{findings.unit.capitalize()} on the changed task")
        y = alt.Y("value:Q", title="Solved").scale(domain=[0, 1]).axis(format="%", tickCount=5)
        panels = [
            banded_lines(
                canvas().transform_filter(alt.datum.start == start),
                names,
                x.scale(nice=False).axis(tickCount=6),
                y,
                "step-after",
            ).properties(title=title)
            for start, title in (("trained", "After the first task"), ("fresh", "Fresh nets"))
        ]
        file = f"relearning-{tests[test]}" + f"-{number + 1}" * (number > 0)
        caption, chart = "Kaplan–Meier curves, with pointwise 95% bands.", alt.hconcat(*panels)
        figures.append(Figure(file, f"The test “{test}”", caption, pd.concat(frames), chart))
    return figures
