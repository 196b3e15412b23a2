"""Conditions whose task has no test of being solved, and which go by their metrics."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import counts_by_condition, diverged_note, quoted
from slotlab.reports.findings import Findings
from slotlab.reports.measures import ERRORS, column_values
from slotlab.reports.statistics import ANY, NOT_NEGATIVE, SHARE, spread
from slotlab.reports.tables.table import (
    Cell,
    Row,
    Table,
    estimate,
    out_of,
    percent,
    points,
    records,
    row_name,
    seeds_cell,
    small,
)

HEADINGS: dict[str, tuple[str, Callable[[float], str]]] = {
    "train_accuracy": ("Training accuracy", percent),
    "test_accuracy": ("Test accuracy", percent),
    "gap": ("Gap", points),
    "majority_accuracy": ("Majority baseline", percent),
    "train_rmse": ("Training RMSE", small),
    "test_rmse": ("Test RMSE", small),
    "baseline_rmse": ("RMSE of the mean", small),
    "divergence": ("Divergence", small),
}
# By the column that a condition is judged by.
COLUMNS = {
    "test_accuracy": ("train_accuracy", "test_accuracy", "gap", "majority_accuracy"),
    "test_rmse": ("train_rmse", "test_rmse", "baseline_rmse"),
    "divergence": ("divergence",),
}
TRAPPED = 0.02  # of accuracy, by which a trapped net falls short on its own training rows
MOST_SPOKEN = 4


def metric_summary(findings: Findings) -> pd.DataFrame:
    """A row for each such condition. An RMSE or a divergence is without the `diverged` nets."""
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
            values = column_values(results, key) if key in ERRORS else results[key]
            within = ANY if key == "gap" else SHARE if "accuracy" in key else NOT_NEGATIVE
            row |= spread(**{key: statistics.mean(values, within)})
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
    return (
        "all diverged"
        if row["diverged"] == row["seeds"]
        else f"without {row['diverged']:,} diverged"
    )


def metric_cell(row: Row, key: str) -> Cell:
    cell = estimate(row, key, HEADINGS[key][1])
    if key in ERRORS and key in COLUMNS[row["leading"]] and row["diverged"]:
        return cell.noting(left_out(row))
    return cell


def metrics(findings: Findings) -> list[Table]:
    if not findings.untimed:
        return []
    data, rows = metric_summary(findings), []
    shown = [key for key in HEADINGS if key in data]
    optimisers = {findings.settings[name].get("training.optimizer") for name in findings.untimed}
    trapping = "trapped" in data and len(optimisers - {None}) > 1
    for row in records(data):
        cells = {"Condition": row_name(row["condition"]), "Weights": Cell(f"{row['weights']:,.0f}")}
        cells["Seeds"] = seeds_cell(row)
        cells["Epochs"] = Cell(f"{row['epochs']:,.0f}")
        cells |= {HEADINGS[key][0]: metric_cell(row, key) for key in shown}
        if trapping and not np.isnan(row["trapped"]):
            cells["Trapped"] = out_of(row, "trapped", int(row["trapped_count"]), row["seeds"])
        rows.append(cells | ({"Trapped": cells.get("Trapped", Cell("–"))} if trapping else {}))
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
    note += " Divergence is from the true probabilities of the next word, in nats a word." * (
        "divergence" in shown
    )
    if trapping:
        note += (
            f" A net is trapped if its training accuracy is {100 * TRAPPED:g} points below "
            "what the "
            "best tenth of any condition reach on that task."
        )
    return [Table("metrics", "", note, data, rows)]


def extra_heads(findings: Findings) -> list[Table]:
    table = findings.table("heads")
    if table.empty:
        return []
    status = table.merge(findings.results[["condition", "seed", "status"]], how="left")["status"]
    worst = np.where(table["measure"] == "accuracy", 0, np.nan)
    table["test_score"] = table["test_score"].mask(status == "diverged", pd.Series(worst))
    parts: Any = table.groupby(["condition", "head", "measure"], sort=False)
    data = parts.agg(score=("test_score", "mean"), epoch=("epoch", "median")).reset_index()
    rows = [
        {"Condition": row_name(row["condition"]), "Head": Cell(row["head"])}
        | {
            "Test score": Cell(
                estimate(row, "score", percent if row["measure"] == "accuracy" else small).text,
                row["measure"],
            )
        }
        | {"Median epoch": Cell(f"{row['epoch']:,.0f}")}
        for row in records(
            data.groupby("condition", sort=False).head(MOST_SPOKEN).head(8 * MOST_SPOKEN)
        )
    ]
    note = "Each head at its own best epoch on the validation rows, if there are any. "
    note += "The file tables/heads.csv has them all."
    fate = "has wrong classes, and is left out of an RMSE"
    note += diverged_note(findings, fate, data["condition"].unique())
    return [Table("heads", "Each head", note, data, rows)]


def data_read(findings: Findings) -> list[Table]:
    found = [
        {"file": name, "line": line}
        for run in findings.runs
        for name, lines in run.manifest.get("tables", {}).items()
        for line in lines
    ]
    rows = [{"File": Cell(row["file"]), "What was read": Cell(row["line"])} for row in found]
    return [Table("data-read", "The data", "", pd.DataFrame(found), rows, "text")] if found else []


def metric_lead(findings: Findings) -> str:
    """A mean that leaves out diverged nets is stated apart, and is never ranked with the others."""
    sentences, summary = [], metric_summary(findings)
    for key, rows in summary.groupby("leading", sort=False) if findings.untimed else []:
        heading, show = HEADINGS[key := str(key)]
        partial = (rows["diverged"] > 0) & (key in ERRORS)
        few = (~partial).sum() <= MOST_SPOKEN
        spoken = rows[~partial] if few else rows[~partial].sort_values(key).iloc[[0, -1]]
        stated = [
            f"{estimate(row, key, show).spoken} in {quoted(row['condition'])}"
            for row in records(spoken)
        ]
        if stated:
            listed = f"was {'; '.join(stated)}" if few else f"ran from {stated[0]} to {stated[1]}"
            sentences.append(f"{heading} {listed}.")
        if counts := {row["condition"]: row["diverged"] for row in records(rows[partial])}:
            sentences.append(
                f"{heading} has no mean where learners diverged: "
                f"{counts_by_condition(findings, counts)}."
            )
        elif key not in ERRORS:
            sentences[-1] += diverged_note(findings, "counts as wrong", rows["condition"])
    return " ".join(sentences)
