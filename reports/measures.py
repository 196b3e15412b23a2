"""One number for each learner, from one condition's tables.

Each result is indexed by seed. A learner that never got there has a time of infinity, and one that
diverged and so has no value is at infinity on the worse side.
"""

from typing import Any

import numpy as np
import pandas as pd

from slotlab.reports.statistics import ANY, NOT_NEGATIVE, SHARE
from slotlab.training.tables import RESULTS
from slotlab.training.tables.schema import Column

# RMSE and divergence. A mean of these has to leave out the learners that diverged.
ERROR_COLUMNS = tuple(c.name for c in RESULTS.columns if c.if_diverged == "overflows")


def column_values(results: pd.DataFrame, name: str) -> "pd.Series[float]":
    """A column of the results, for the learners that have a value or that diverged."""
    column, results = RESULTS.column(name), results.set_index("seed")
    values, diverged = results[name].astype(float), results["status"] == "diverged"
    if column.if_diverged == "optional":
        return values.dropna()
    lost = {
        "void": diverged,
        "overflows": diverged | ~np.isfinite(values),
        "counts": diverged & values.isna(),
    }[column.if_diverged]
    return values.mask(lost, np.inf if column.better == "lower" else -np.inf).dropna()


def column_times(results: pd.DataFrame, name: str, since: str = "") -> "pd.Series[float]":
    """A censored time of the results, counted from birth or from the column `since`."""
    epochs = results[name] - results[since] if since else results[name]
    return pd.Series(epochs.to_numpy(float, na_value=np.inf), results["seed"])


def bounds(column: Column) -> tuple[float, float]:
    """The range that the mean of a column can take."""
    return SHARE if column.kind == "share" else ANY if column.unit == "fraction" else NOT_NEGATIVE


def times_to_learn(visits: pd.DataFrame) -> pd.DataFrame:
    """A stream's times, by seed and position. A block never learnt, or reached, counts whole."""
    whole = visits.groupby("stage")["epochs"].transform("max")
    visits = visits.assign(time=visits["epochs_to_learn"].fillna(whole).astype(float))
    times = visits.pivot(index="seed", columns="position", values="time")
    return times.fillna(whole.groupby(visits["position"]).max())


def last_task_times(
    visits: pd.DataFrame, results: pd.DataFrame, is_stream: bool
) -> "pd.Series[float]":
    results = results.set_index("seed")
    if is_stream and len(visits):
        times = times_to_learn(visits).iloc[:, -1]
        times = times if results["epochs_to_final_stage"].notna().any() else times + np.inf
    else:
        last = visits.groupby("seed").tail(1).set_index("seed")
        times = last["epochs_to_learn"].astype(float).where(last["stage"] == "final").fillna(np.inf)
    return times.mask(results["status"] == "diverged", np.inf)


def judged_by(results: pd.DataFrame, settings: dict[str, Any]) -> str:
    """The main metric of a condition whose task cannot be solved (rows, a grammar), or else ""."""
    filled = results.columns[results.notna().any()]
    if settings["task.kind"] == "grammar" or "divergence" in filled:
        return "divergence"
    if "baseline_rmse" in filled:
        return "test_rmse"
    return "test_accuracy" if "task.extras" in settings else ""
