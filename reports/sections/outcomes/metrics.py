"""Accuracy, RMSE or divergence, for conditions whose task has no test of being solved."""

import functools
from collections.abc import Iterator
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import all_or_range, counts_by_condition, diverged_note, stated
from slotlab.reports.figures.charts import interval_dots
from slotlab.reports.figures.figure import MOST_DRAWN, Figure
from slotlab.reports.findings import Findings, once
from slotlab.reports.measures import ERROR_COLUMNS, bounds, column_values
from slotlab.reports.section import Role, Section, Sentence
from slotlab.reports.sections.outcomes import CONDITIONS
from slotlab.reports.statistics import spread
from slotlab.reports.tables.table import (
    Cell,
    Layout,
    Row,
    Table,
    condition_rows,
    count_cell,
    estimate,
    format_of,
    out_of,
    records,
    whole,
)
from slotlab.training.tables import RESULTS
from slotlab.training.tables.schema import number

GAP = number("gap", "Training accuracy, less test accuracy", "fraction", title="gap")
# By the column that a condition is judged by.
COLUMNS = {
    "test_accuracy": ("train_accuracy", "test_accuracy", "gap", "majority_accuracy"),
    "test_rmse": ("train_rmse", "test_rmse", "baseline_rmse"),
    "divergence": ("divergence",),
}
METRICS = {k: GAP if k == "gap" else RESULTS.column(k) for keys in COLUMNS.values() for k in keys}
TRAPPED = 0.02  # of accuracy, by which a trapped net falls short on its own training rows
MOST_SPOKEN = 4


@once
def metric_summary(findings: Findings) -> pd.DataFrame:
    """A row for each unsolvable condition. An RMSE or a divergence leaves out diverged nets."""
    found, reachable = [], _best_training_accuracies(findings)
    for name, leading in findings.judged_by.items():
        results = findings.by_condition[name]
        row: dict[str, Any] = {"condition": name, "leading": leading, "seeds": len(results)}
        lost = np.isinf(column_values(results, leading)).sum()
        row["diverged"] = max(findings.diverged[name], int(lost))
        row |= {"weights": results["weights"].mean(), "epochs": results["epochs"].mean()}
        if leading == "test_accuracy":
            results = results.assign(gap=results["train_accuracy"] - results["test_accuracy"])
            trapped = int((results["train_accuracy"] < reachable[name] - TRAPPED).sum())
            row |= {"trapped_count": trapped}
            row |= spread(trapped=statistics.proportion(trapped, len(results)))
        for key in COLUMNS[leading]:
            values = column_values(results, key) if key in ERROR_COLUMNS else results[key]
            row |= spread(**{key: statistics.mean(values, bounds(METRICS[key]))})
        found.append(row)
    return pd.DataFrame(found)


def _best_training_accuracies(findings: Findings) -> dict[str, float]:
    """By condition, what the best tenth of any condition reach on its task."""
    tasks, best = {}, dict[str, float]()
    for name, leading in findings.judged_by.items():
        if leading == "test_accuracy":
            settings = findings.settings[name].items()
            task = repr([v for k, v in settings if k.startswith("task.") and k != "task.sweep"])
            reached = findings.by_condition[name]["train_accuracy"].quantile(0.9)
            tasks[name], best[task] = task, max(best.get(task, 0.0), float(reached))
    return {name: best[task] for name, task in tasks.items()}


def left_out(row: Row) -> str:
    lost = row["diverged"]
    return "all diverged" if lost == row["seeds"] else f"without {lost:,} diverged"


def metric_cell(row: Row, key: str) -> Cell:
    cell = estimate(row, key, format_of(METRICS[key]))
    if key in ERROR_COLUMNS and key in COLUMNS[row["leading"]] and row["diverged"]:
        return cell.noting(left_out(row))
    return cell


def _trapped_cell(row: Row) -> Cell:
    if np.isnan(row["trapped"]):
        return Cell("–")
    return out_of(row, "trapped", int(row["trapped_count"]), row["seeds"])


def metrics(findings: Findings) -> list[Table]:
    data = metric_summary(findings)
    shown = [key for key in METRICS if key in data]
    optimisers = {findings.settings[name].get("training.optimizer") for name in findings.untimed}
    trapping = "trapped" in data and len(optimisers - {None}) > 1
    layout: Layout = {
        "Weights": ("weights", whole),
        "Seeds": count_cell,
        "Epochs": ("epochs", whole),
    }
    layout |= {METRICS[key].heading: functools.partial(metric_cell, key=key) for key in shown}
    rows = condition_rows(data, layout | {"Trapped": _trapped_cell} if trapping else layout)
    note = "Means over seeds, with 95% intervals."
    if data["diverged"].any():
        note += (
            " A diverged net's classes count as wrong. It has no RMSE or divergence, so the mean "
            "of the other nets flatters its condition."
        )
    if shown != ["divergence"]:
        note += (
            " These are the main target's. Each seed has its own split of the same rows, so the "
            "intervals say nothing of other data."
        )
    if "divergence" in shown:
        note += " Divergence is from the true probabilities of the next word, in nats a word."
    if trapping:
        note += (
            f" A net is trapped if its training accuracy is {100 * TRAPPED:g} points below what "
            "the best tenth of any condition reach on that task."
        )
    return [Table("metrics", "", note, data, rows)]


def sentences(findings: Findings) -> Iterator[Sentence]:
    """State each main metric. Conditions with diverged nets are named apart, and not ranked."""
    said = []
    for leading, rows in metric_summary(findings).groupby("leading", sort=False):
        column = METRICS[key := str(leading)]
        partial = (rows["diverged"] > 0) & (key in ERROR_COLUMNS)
        if complete := records(rows[~partial]):
            state = functools.partial(stated, key=key, show=format_of(column))
            said.append(f"{column.heading} {all_or_range(complete, key, MOST_SPOKEN, state)}.")
        if counts := {row["condition"]: row["diverged"] for row in records(rows[partial])}:
            listed = counts_by_condition(findings, counts)
            said.append(f"{column.heading} has no mean where learners diverged: {listed}.")
        elif key not in ERROR_COLUMNS:
            said[-1] += diverged_note(findings, "counts as wrong", rows["condition"])
    yield Sentence(Role.HEADLINE, " ".join(said))


def metric_dots(findings: Findings) -> list[Figure]:
    figures = []
    for key, summary in metric_summary(findings).groupby("leading") if findings.untimed[1:] else []:
        test = str(key)
        labels = {
            row["condition"]: f"{row['condition']} ({left_out(row)})"
            for row in records(summary)
            if row["diverged"] and test in ERROR_COLUMNS
        }
        parts = {"test": test} | ({"training": COLUMNS[test][0]} if COLUMNS[test][1:] else {})
        data = pd.concat(
            summary[["condition", column, f"{column}_low", f"{column}_high", "diverged"]]
            .set_axis(["condition", "value", "low", "high", "diverged"], axis=1)
            .head(MOST_DRAWN)
            .assign(rows=name)
            for name, column in parts.items()
        )
        drawn = data.replace({"condition": labels})
        metric = METRICS[test]
        title = metric.heading.removeprefix("Test ")
        x = alt.X("value:Q", title=title[0].upper() + title[1:])
        x = x.axis(format="~%" if metric.kind == "share" else ",~r", tickCount=6)
        tooltip = [alt.Tooltip("value:Q", format=".4~g")]
        chart = interval_dots(drawn, "rows", list(parts), x, tooltip, opacity=1)
        caption = "The mean over seeds, with its 95% interval."
        if test not in ERROR_COLUMNS:
            caption += diverged_note(findings, "counts as wrong", summary["condition"])
        file = test.replace("_", "-")
        figures.append(Figure(file, metric.heading, caption, data, chart, drawn))
    return figures


SECTION = Section(CONDITIONS, lambda f: f.untimed, [metrics], [metric_dots], sentences)
