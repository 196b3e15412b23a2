"""Conditions whose task has no test of being solved, and which go by their metrics."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.findings import Findings
from slotlab.reports.measures import leading
from slotlab.reports.statistics import spread
from slotlab.reports.tables.contrasts import quoted
from slotlab.reports.tables.table import (
    Cell,
    Table,
    estimate,
    out_of,
    percent,
    points,
    records,
    row_name,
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
TRAPPED = 0.02  # of accuracy, by which a trapped net falls short on its own training rows
MOST_SPOKEN = 4


def metric_summary(findings: Findings) -> pd.DataFrame:
    found, best = [], dict[str, float]()
    tasks = {
        name: repr(
            [
                v
                for k, v in findings.settings[name].items()
                if k.startswith("task.") and k != "task.sweep"
            ]
        )
        for name in findings.untimed
    }
    for name in findings.untimed:
        if "train_accuracy" in (own := findings.by_condition[name]):
            best[tasks[name]] = np.fmax(
                best.get(tasks[name], np.nan), own["train_accuracy"].quantile(0.9)
            )
    for name in findings.untimed:
        own = findings.by_condition[name]
        own = own.assign(gap=own.get("train_accuracy", np.nan) - own["test_accuracy"])
        shown = (
            ["divergence"]
            if leading(own) == "divergence"
            else [key for key in HEADINGS if key in own]
        )
        row: dict[str, Any] = {"condition": name, "leading": leading(own), "seeds": len(own)}
        row |= {
            "diverged": (own["status"] == "diverged").sum(),
            "weights": own["weights"].mean(),
            "epochs": own["epochs"].mean(),
        }
        row |= spread(**{key: statistics.mean(own[key].dropna().to_numpy()) for key in shown})
        if not np.isnan(best.get(tasks[name], np.nan)):
            row["trapped_count"] = int((own["train_accuracy"] < best[tasks[name]] - TRAPPED).sum())
            row |= spread(trapped=statistics.proportion(row["trapped_count"], len(own)))
        found.append(row)
    return pd.DataFrame(found)


def metrics(findings: Findings) -> list[Table]:
    if not findings.untimed:
        return []
    data, rows = metric_summary(findings), []
    shown = [key for key in HEADINGS if key in data and data[key].notna().any()]
    optimisers = {findings.settings[name].get("training.optimizer") for name in findings.untimed}
    trapping = "trapped" in data and len(optimisers - {None}) > 1
    for row in records(data):
        cells = {"Condition": row_name(row["condition"]), "Weights": Cell(f"{row['weights']:,.0f}")}
        cells["Seeds"] = Cell(
            f"{row['seeds']:,}", f"{row['diverged']:,} diverged" * (row["diverged"] > 0)
        )
        cells["Epochs"] = Cell(f"{row['epochs']:,.0f}")
        cells |= {HEADINGS[key][0]: estimate(row, key, HEADINGS[key][1]) for key in shown}
        if trapping and not np.isnan(row["trapped"]):
            cells["Trapped"] = out_of(row, "trapped", int(row["trapped_count"]), row["seeds"])
        rows.append(cells | ({"Trapped": cells.get("Trapped", Cell("–"))} if trapping else {}))
    note = "Means over seeds, with 95% intervals. "
    note += "A diverged net's classes are wrong, and it has no RMSE or divergence."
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
    parts: Any = table.groupby(["condition", "head", "measure"], sort=False)
    data = parts.agg(score=("test_score", "mean"), epoch=("epoch", "median")).reset_index()
    rows = [
        {"Condition": row_name(row["condition"]), "Head": Cell(row["head"])}
        | {
            "Test score": Cell(
                percent(row["score"]) if row["measure"] == "accuracy" else small(row["score"]),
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
    sentences = []
    for key, own in (
        metric_summary(findings).groupby("leading", sort=False) if findings.untimed else []
    ):
        heading, show = HEADINGS[str(key)]
        ranked = records(own.sort_values(str(key)))
        spoken = records(own) if len(own) <= MOST_SPOKEN else [ranked[0], ranked[-1]]
        stated = [
            f"{estimate(row, str(key), show).spoken} in {quoted(row['condition'])}"
            for row in spoken
        ]
        listed = (
            f"was {'; '.join(stated)}"
            if len(own) <= MOST_SPOKEN
            else f"ran from {stated[0]} to {stated[1]}"
        )
        sentences.append(f"{heading} {listed}.")
    return " ".join(sentences)
