"""Errors and slots during learning, and AY and BX errors beside those of people."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from scipy import stats

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.course import carried, mean_while_learning
from slotlab.reports.figures.charts import band_rows, banded_lines, share_axis
from slotlab.reports.figures.figure import Figure, canvas, in_groups, time_axis
from slotlab.reports.findings import Findings
from slotlab.reports.section import Section
from slotlab.reports.sections.learning import DURING_LEARNING
from slotlab.reports.statistics import ANY, SHARE, spread
from slotlab.reports.tables.table import Cell, Layout, Table, condition_rows, decimal, percent

PEOPLE = {"AX": 0.054, "AY": 0.136, "BX": 0.045, "BY": 0.022}  # Gonthier et al. 2016
TWELVE_AX = {"AX": "target", "AY": "wrong probe", "BX": "wrong cue", "BY": "other pair"}
INDICES = {"proactive_index": "Proactive index", "d_prime_context": "d′-context"}
POINTS, MOST_PANELS = 120, 9
TITLES = {"accuracy": "Accuracy", "ay_errors": "AY errors", "bx_errors": "BX errors"}
PREFIXES = {"errors": "Errors on", "dedicated": "Dedication of a slot to"}


def context(findings: Findings) -> list[Table]:
    found: list[dict[str, Any]] = []
    for name, results in findings.by_condition.items():
        course, cpt = findings.course[name], findings.settings[name]["task.kind"] == "ax-cpt"
        kinds = {kind: kind for kind in PEOPLE} if cpt else TWELVE_AX
        phases = {}
        if tracked := (course["measure"] == "proactive_index").any():
            measures = {k: f"errors/{kind}" for k, kind in kinds.items()} | {k: k for k in INDICES}
            phases["while learning"] = {
                k: mean_while_learning(course, m) for k, m in measures.items()
            }
        if cpt or tracked:
            errors = findings.table("errors", [name]).query("trials > 0")
            rates = errors["errors"] / errors["trials"]
            phases["at the end"] = {
                k: rates[errors["trial_type"] == kind] for k, kind in kinds.items()
            }
            phases["at the end"] |= {index: results[index] for index in INDICES}
        for phase, values in phases.items():
            means = {
                key: statistics.mean(each, ANY if key in INDICES else SHARE)
                for key, each in values.items()
            }
            found.append({"condition": name, "when": phase} | spread(**means))
    if not found:
        return []
    ax, ay, bx, _ = PEOPLE.values()
    indices = (ay - bx) / (ay + bx), stats.norm.ppf(1 - ax) - stats.norm.ppf(bx)
    people = {"condition": "people, on AX-CPT", "when": "", **PEOPLE}
    data = pd.DataFrame([*found, people | dict(zip(INDICES, indices, strict=True))])
    layout: Layout = {"When": lambda row: Cell(row["when"])}
    layout |= {f"{kind} errors": (kind, percent) for kind in PEOPLE}
    layout |= {heading: (index, decimal) for index, heading in INDICES.items()}
    rows = condition_rows(data, layout)
    note = (
        "Means over learners, with frozen weights on fresh streams. The proactive index is "
        "(AY − BX) / (AY + BX), and d′-context is z(AX hits) − z(BX false alarms); both use rates "
        "corrected as (count + 0.5) / (n + 1), so with no errors they reflect only the numbers of "
        "trials. People's rates are from Gonthier et al. (2016), whose trial proportions may "
        "differ, and their two indices are computed here from those mean rates."
    )
    note += diverged_note(findings, "counts up to then, and as wrong at the end")
    return [Table("context", "Anticipation and context", note, data, rows)]


@in_groups
def course(findings: Findings, conditions: list[str]) -> Figure | None:
    conditions = [
        name for name in conditions if (findings.course[name]["measure"] == "accuracy").any()
    ]
    if not conditions:
        return None
    frames = []
    for name in conditions:
        rows = findings.course[name]
        rows = rows[~rows["measure"].str.startswith("task/")]
        end = rows.groupby("seed")["epoch"].max().quantile(0.9)
        epochs = np.unique(np.geomspace(rows["epoch"].min(), end, POINTS).round())
        measures = list(rows["measure"].unique())
        for measure in measures:
            kind, _, rest = measure.partition("/")
            if measure in TITLES or (
                kind in PREFIXES and not (kind == "errors" and "ay_errors" in measures)
            ):
                band = statistics.mean_band(carried(rows, measure, epochs), statistics.SHARE)
                title = TITLES.get(measure) or f"{PREFIXES[kind]} {rest}"
                times = epochs * findings.scale[name]
                frames.append(band_rows(times, band, condition=name, measure=title))
    data = pd.concat(frames)
    data["panel"], titles = pd.factorize(data["measure"])
    x, y = time_axis(findings, data["time"]), share_axis(None, 4)
    panels = []
    for k, title in enumerate(titles[:MOST_PANELS]):
        plot = canvas(250, 180).transform_filter(alt.datum.panel == k)
        panels.append(banded_lines(plot, conditions, x, y).properties(title=title))
    caption = (
        "Frozen weights on a fresh stream of the task, whatever the stage: the mean over the "
        "analysed seeds, with a 95% band. A learner that has stopped keeps its last value."
    )
    if any(title.startswith("Dedication") for title in titles):
        caption += " Dedication is a variable's lead in readability over the others, in one slot."
    caption += diverged_note(findings, "counts as wrong from then on", conditions)
    return Figure("course", "The course of learning", caption, data, alt.concat(*panels, columns=3))


SECTION = Section(DURING_LEARNING, tables=[context], figures=[course])
