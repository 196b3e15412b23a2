"""Time to learn a changed task, beside a fresh net's."""

import itertools
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import quoted
from slotlab.reports.figures.charts import band_rows, share_axis, step_panels
from slotlab.reports.figures.figure import Figure, groups
from slotlab.reports.findings import Findings, once
from slotlab.reports.generalisation import relearning_times
from slotlab.reports.intervals import UNKNOWN, Estimate
from slotlab.reports.section import Heading, Role, Section, says
from slotlab.reports.statistics import spread
from slotlab.reports.store.names import folder_names
from slotlab.reports.tables.table import (
    Cell,
    Row,
    Table,
    estimate,
    out_of,
    points,
    records,
    row_name,
    whole,
)

STARTS = {"trained": "After the first task", "fresh": "Fresh nets"}
POINTS = 120
MOST_SPOKEN = 4


@once
def times_by_test(findings: Findings) -> dict[tuple[str, str], pd.DataFrame]:
    """By condition and test, each seed's `trained` and `fresh` times."""
    parts: Any = findings.table("relearning").groupby(["condition", "test"], sort=False)
    return {key: relearning_times(rows) * findings.scale[key[0]] for key, rows in parts}


@once
def relearning(findings: Findings) -> list[Table]:
    found, tests = [], findings.table("relearning")
    diverged = tests[tests["status"] == "diverged"].value_counts(["condition", "test", "start"])
    for (condition, test), times in times_by_test(findings).items():
        settings, results = findings.settings[condition], findings.by_condition[condition]
        cap = findings.cap_of(condition)
        trained, fresh = (times[start].to_numpy() for start in STARTS)
        ratio = statistics.time_effect(np.array([trained, fresh]), cap).ratio
        if np.isinf([trained, fresh]).all():  # two caps say nothing of savings
            ratio = UNKNOWN
        found.append(
            {"test": test, "condition": condition, "learners": len(times)}
            | {"solved_first": (results["status"] == "solved").sum()}
            | {"solved_count": np.isfinite(trained).sum()}
            | {f"diverged_{start}": diverged.get((condition, test, start), 0) for start in STARTS}
            | {"shown_before": settings[f"relearning.{test}"]["shown_before"]}
            | spread(
                solved=statistics.share(trained, cap),
                trained=statistics.restricted_mean(trained, cap),
                fresh=statistics.restricted_mean(fresh, cap),
                savings=Estimate(1 - ratio.value, 1 - ratio.high, 1 - ratio.low),
            )
        )
    data = pd.DataFrame(found).sort_values("test", kind="stable")
    rows = [
        {"Test": Cell(row["test"], "a stage may show it" if row["shown_before"] else "")}
        | {"Condition": row_name(row["condition"])}
        | {"Had solved the task": Cell(f"{row['solved_first']:,} of {row['learners']:,}")}
        | {"Solved the test": out_of(row, "solved", row["solved_count"], row["learners"])}
        | {f"Its {findings.unit}": _time(row, "trained")}
        | {"A fresh net's": _time(row, "fresh")}
        | {"Savings": estimate(row, "savings", points)}
        for row in records(data)
    ]
    note = (
        "A copy of every learner went on from its final state to the changed task. The fresh net "
        "is the same seed at birth, with as many slots, on the same stream. Times are restricted "
        "means, and savings is one less their ratio, so it is negative where the first task got "
        "in the way. A net that did not solve the test, or diverged, counts as the cap."
    )
    return [Table("relearning", "", note, data, rows)]


def _time(row: Row, start: str) -> Cell:
    cell, diverged = estimate(row, start, whole), row[f"diverged_{start}"]
    return cell.noting(f"{diverged:,} diverged") if diverged else cell


def relearning_curves(findings: Findings) -> list[Figure]:
    figures, times = [], times_by_test(findings)
    tests = folder_names(dict.fromkeys(test for _, test in times))
    for test, (number, group) in itertools.product(tests, enumerate(groups(findings))):
        if not (names := [name for name in group if (name, test) in times]):
            continue
        everyone = np.concatenate([times[name, test].to_numpy().ravel() for name in names])
        cap = min(map(findings.cap_of, names))
        end = min(cap, np.ceil(1.2 * np.quantile(everyone, 0.98, method="higher")))
        at, frames = np.linspace(0, end, POINTS), []
        for name, start in itertools.product(names, STARTS):
            edges = statistics.kaplan_meier(times[name, test][start].to_numpy(), cap, at)
            frames.append(band_rows(at, edges, condition=name, start=start))
        x = alt.X("time:Q", title=f"{findings.unit.capitalize()} on the changed task")
        x = x.scale(nice=False).axis(tickCount=6)
        chart = step_panels("start", STARTS, names, x, share_axis("Solved"))
        file = f"relearning-{tests[test]}" + (f"-{number + 1}" if number > 0 else "")
        caption = "Kaplan–Meier curves, with pointwise 95% bands."
        figures.append(Figure(file, f"The test “{test}”", caption, pd.concat(frames), chart))
    return figures


def _savings(findings: Findings) -> str:
    sentences = []
    for test, rows in relearning(findings)[0].data.groupby("test", sort=False):
        savings = "; ".join(
            f"{estimate(row, 'savings', points).spoken} for {row['learners']:,} learners in "
            + quoted(row["condition"])
            for row in records(rows.dropna(subset="savings")[:MOST_SPOKEN])
        )
        found = f"savings against a fresh net were {savings}" if savings else "no net got there"
        sentences.append(f"On {quoted(str(test))}, {found}.")
    return " ".join(sentences)


SECTION = Section(
    Heading("relearning", "Relearning"),
    times_by_test,
    tables=[relearning],
    figures=[relearning_curves],
    timed_sentences=says(Role.TEST, _savings),
)
