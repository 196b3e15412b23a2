"""Per-learner numbers from one condition's `course`: its evaluations during learning."""

import numpy as np
import pandas as pd

from slotlab.reports.intervals import Floats

RISE = 0.1  # a plateau is the slowest rise by this share of the way from the baseline to perfect
LEVELS = np.linspace(0, 0.8, 81)  # at which one may begin; the slow tail above is no plateau
DEDICATED = 0.25  # by how much more readable a variable must be in a slot than any other is


def mean_while_learning(course: pd.DataFrame, measure: str) -> "pd.Series[float]":
    """Each seed's mean, with an evaluation weighted by the epochs since the one before."""
    rows = course[course["measure"] == measure]
    gaps = rows["epoch"] - rows.groupby("seed")["epoch"].shift(fill_value=0)
    return (rows["value"] * gaps).groupby(rows["seed"]).sum() / gaps.groupby(rows["seed"]).sum()


def carried(course: pd.DataFrame, measure: str, epochs: Floats) -> Floats:
    """A measure at these epochs, as `[learner, epoch]`. A stopped learner keeps its last value."""
    points = course.loc[course["measure"] == measure, ["seed", "epoch", "value"]]
    rows = points.sort_values(["seed", "epoch"]).to_numpy(float)
    learners = np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1)
    return np.array([np.interp(epochs, each[:, 1], each[:, 2]) for each in learners])


def plateaus(course: pd.DataFrame, baseline: float) -> pd.DataFrame:
    """By seed, the plateau's `start` and `end`, whether it `ended`, and when slots were `assigned`.

    A learner that never leaves its plateau has its last epoch as the end. One in which some
    variable never has a dedicated slot has an `assigned` of infinity.
    """
    rows = {}
    for seed, points in course[course["measure"] == "accuracy"].groupby("seed"):
        epochs = np.r_[0, points["epoch"]]
        way = np.r_[0, points["value"] - baseline] / max(1 - baseline, 1e-9)
        best = np.maximum.accumulate(way)
        starts, ends = (_first_at(level, best, epochs) for level in (LEVELS, LEVELS + RISE))
        k = np.argmax(ends - starts)
        rows[seed] = starts[k], ends[k], best[-1] >= LEVELS[k] + RISE
    table = pd.DataFrame(list(rows.values()), list(rows), ["start", "end", "ended"])
    dedication = course[course["measure"].str.startswith("dedicated/")]
    least = dedication.groupby(["seed", "epoch"])["value"].min().reset_index()
    assigned = least[least["value"] >= DEDICATED].groupby("seed")["epoch"].min().astype(float)
    return table.assign(assigned=assigned.reindex(table.index, fill_value=np.inf))


def _first_at(levels: Floats, best: Floats, epochs: Floats) -> Floats:
    """The epoch at which each level was first reached, interpolated; or else the last epoch."""
    after = np.searchsorted(best, levels).clip(1, len(best) - 1)
    share = (levels - best[after - 1]) / np.maximum(best[after] - best[after - 1], 1e-12)
    return np.asarray(epochs[after - 1] + share.clip(0, 1) * (epochs[after] - epochs[after - 1]))
