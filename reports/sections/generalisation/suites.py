"""Each test suite, beside its reference learners."""

import functools
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note, quoted
from slotlab.reports.figures.charts import banded_lines, interval_dots, with_dots
from slotlab.reports.figures.figure import DASHES, Figure, canvas, drawn_conditions, in_groups
from slotlab.reports.findings import Findings
from slotlab.reports.section import Role, Section, says
from slotlab.reports.sections.generalisation import TEST_SUITES
from slotlab.reports.sections.generalisation.suite_scores import suite_summary, suites_of
from slotlab.reports.store.names import folder_names
from slotlab.reports.tables.table import (
    Cell,
    Table,
    aligned,
    estimate,
    out_of,
    percent,
    records,
    row_name,
    whole,
)
from slotlab.training.tables.results import MOMENTS

WHEN = {"criterion": "At the criterion", "solved": "When solved", "end": "At the end"}


def suites(findings: Findings) -> list[Table]:
    return [
        _withheld_table(findings, name)
        if settings.get("withheld")
        else _plain_table(findings, name, settings)
        for name, settings in suites_of(findings).declared.items()
    ]


def _plain_table(findings: Findings, name: str, settings: dict[str, Any]) -> Table:
    data, rows = suite_summary(findings, name), []
    for condition, moments in data.groupby("condition", sort=False):
        at = {row["moment"]: row for row in records(moments)}
        seeds = len(findings.by_condition[str(condition)])
        row = {"Condition": row_name(str(condition))}
        for moment in MOMENTS:
            row[WHEN[moment]] = estimate(at.get(moment, {}), "accuracy", percent)
        counts = ", ".join(f"{at.get(m, {}).get('learners', 0):,}" for m in MOMENTS[:2])
        row["Learners at each"] = Cell(f"{counts}, {seeds:,}")
        if "horizon" in moments:
            show = functools.partial(_horizon, longest=max(settings["lengths"]))
            row["Median horizon at the end"] = estimate(at["end"], "horizon", show)
        for reference, scores in suites_of(findings).references(name, str(condition)).items():
            row[reference.capitalize()] = Cell(percent(scores["accuracy"].mean()))
        rows.append(row)
    note = "Mean accuracy of frozen weights, with 95% intervals, over the learners that got there."
    if "lengths" in settings:
        note += (
            " It is the mean over the lengths. A learner's horizon is the longest length up to "
            f"which it scored {percent(settings['passes'])} at every one tested."
        )
    if "noise" in settings:
        note += " It is the mean over the levels of noise."
    note += diverged_note(findings, "is wrong at the end")
    return Table(_file(findings, name), f"The suite “{name}”", note, data, aligned(rows))


def _withheld_table(findings: Findings, name: str) -> Table:
    data, rows, shown = suite_summary(findings, name), [], set()
    settings, trials = suites_of(findings).declared[name], suites_of(findings).trials(name)
    for condition, moments in data.groupby("condition", sort=False):
        at, condition = {row["moment"]: row for row in records(moments)}, str(condition)
        end, solved = at["end"], at.get("solved", {})
        rows.append(
            {"Learner": row_name(condition)}
            | {"Withheld steps": Cell(f"{trials[condition]:,.0f}")}
            | {
                "Seen": estimate(end, "seen", percent),
                "Withheld": estimate(end, "accuracy", percent),
            }
            | {"Memorised": out_of(end, "memorised", end["memorised_count"], end["matched"])}
            | {"Solved": Cell(f"{solved.get('learners', 0):,} of {end['learners']:,}")}
            | {"Withheld, when solved": estimate(solved, "accuracy", percent)}
        )
    for condition in data["condition"].unique():
        if (split := suites_of(findings).split(condition)) not in shown:
            shown.add(split)
            for reference, scores in suites_of(findings).references(name, condition).items():
                seen, withheld = scores["seen"].mean(), scores["accuracy"].mean()
                flag = seen >= settings["passes"] and withheld < settings["fails"]
                rows.append(
                    {"Learner": Cell(f"Reference: {reference}", split)}
                    | {"Seen": Cell(percent(seen)), "Withheld": Cell(percent(withheld))}
                    | {"Memorised": Cell("yes" if flag else "no")}
                )
    note = (
        "Final weights, except in the last column. Seen and withheld steps are matched on their "
        "response, trial type and place in the string, and each response counts equally. A learner "
        f"has memorised if it scores {percent(settings['passes'])} on the seen ones and below "
        f"{percent(settings['fails'])} on the withheld ones. Steps are a mean for each learner. "
        "The references train on 128,000 steps of the same task."
    )
    note += diverged_note(findings, "is wrong on both kinds of step, so it has not memorised")
    return Table(
        _file(findings, name), f"Seen against withheld (“{name}”)", note, data, aligned(rows)
    )


def _horizon(length: float, longest: int) -> str:
    return whole(length) + ("+" if length >= longest else "")


def _file(findings: Findings, suite: str) -> str:
    return f"suite-{folder_names(suites_of(findings).declared)[suite]}-summary"


def suite_figures(findings: Findings) -> list[Figure]:
    figures, files = [], folder_names(suites_of(findings).declared)
    for name, settings in suites_of(findings).declared.items():
        if "lengths" in settings or "noise" in settings:
            figures += in_groups(functools.partial(_by_level, name=name, file=files[name]))(
                findings
            )
        else:
            figures += _dots(findings, name, files[name])
    return figures


def _means(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    parts: Any = rows.dropna(subset="accuracy").groupby(keys, sort=False)["accuracy"]
    return pd.DataFrame(
        [(*key, len(scores), *statistics.mean(scores, statistics.SHARE)) for key, scores in parts],
        columns=[*keys, "learners", "value", "low", "high"],
    )


def _by_level(findings: Findings, conditions: list[str], name: str, file: str) -> Figure | None:
    rows = suites_of(findings).rows(name)
    rows = rows[rows["condition"].isin(conditions) & rows["level"].notna()]
    if rows.empty:
        return None
    data = _means(rows, ["condition", "moment", "level"]).rename(columns={"level": "time"})
    conditions, levels = list(data["condition"].unique()), sorted(set(data["time"]))
    references = suites_of(findings).reference_rows(name, conditions[0])
    for reference, marks in references.items():
        means = marks.groupby("level")["accuracy"].mean()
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
        base = plot.transform_filter(alt.datum.moment == moment)
        chart = with_dots(banded_lines(base, conditions, x, y, dashed=not references), base, 22)
        panels.append((chart + beside if references else chart).properties(title=WHEN[moment]))
    caption = "Frozen weights: the mean over the learners that got there, with a 95% band."
    if references:
        caption += f" The grey references trained on the task of {conditions[0]}."
    caption += diverged_note(findings, "is wrong at the end", conditions)
    return Figure(f"suite-{file}", f"The suite “{name}”", caption, data, alt.hconcat(*panels))


def _dots(findings: Findings, name: str, file: str) -> list[Figure]:
    rows = suites_of(findings).rows(name)
    rows = rows[rows["condition"].isin(drawn_conditions(findings))]
    data = _means(rows, ["condition", "moment", "part"])
    if data.empty:
        return []
    withheld = "withheld" in set(data["part"])
    if withheld:
        data = data[data["moment"] == "end"]
        for condition in {suites_of(findings).split(c): c for c in data["condition"]}.values():
            for reference, marks in suites_of(findings).reference_rows(name, condition).items():
                label = f"{reference}, {suites_of(findings).split(condition)}"
                if reference != "majority":
                    data = pd.concat([data, _means(marks, ["part"]).assign(condition=label)])
    data["series"] = data["part"] if withheld else data["moment"].map(WHEN).str.lower()
    series = ["seen", "withheld"] if withheld else [text.lower() for text in WHEN.values()]
    x = alt.X("value:Q", title="Accuracy").axis(format="~%", tickCount=6)
    tooltip = ["learners:Q", alt.Tooltip("value:Q", format=".2%")]
    chart = interval_dots(data, "series", series, x, tooltip, opacity=0.85)
    caption = "Frozen weights: the mean over learners, with its 95% interval."
    if withheld:
        caption += " Final weights, on matched steps. Each response counts equally."
    caption += diverged_note(findings, "is wrong at the end")
    return [Figure(f"suite-{file}", f"The suite “{name}”", caption, data, chart)]


def _memorised(findings: Findings) -> str:
    sentences = []
    for name, settings in suites_of(findings).declared.items():
        if settings.get("withheld"):
            ends = suite_summary(findings, name).query("moment == 'end' and matched > 0")
            if total := ends["memorised_count"].sum():
                most = max(records(ends), key=lambda row: row["memorised"])
                share = estimate(most, "memorised", percent).spoken
                sentences.append(
                    f"{total:,} of {ends['matched'].sum():,} learners memorised: they passed the "
                    "seen patterns and failed matched withheld ones. The share was highest in "
                    f"{quoted(most['condition'])}, at {share} of {most['matched']:,}."
                )
            elif len(ends):
                sentences.append(
                    f"None of {ends['matched'].sum():,} learners both passed the seen patterns and "
                    "failed matched withheld ones."
                )
    return " ".join(sentences)


SECTION = Section(
    TEST_SUITES,
    tables=[suites],
    figures=[suite_figures],
    timed_sentences=says(Role.TEST, _memorised),
)
