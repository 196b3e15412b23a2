"""What a search's trials say of each setting."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from slotlab.reports.findings import Findings, once
from slotlab.training.tables.measures import score_column

EDGE = 0.05  # of a range, on its own scale


def score_title(score: str) -> str:
    column = score_column(score)
    return f"Restricted mean {column.title}" if column.kind == "censored time" else score


@once
def searches(findings: Findings) -> dict[str, tuple[dict[str, Any], pd.DataFrame]]:
    """By condition: its `[search]`, and a row for each trial with its `standing`.

    That runs from 0 to 1 for the best. A trial that went further stands higher, as scores at
    different rungs cannot be compared. Under PBT it is the standing before any was replaced.
    """
    found = {}
    for name, rows in findings.split("search", findings.conditions).items():
        settings = findings.run_of(name)[0].study["search"]
        judged = rows.drop_duplicates(
            "trial", keep="first" if settings["scheduler"] == "pbt" else "last"
        )
        sign = 1 if score_column(settings["score"]).better == "lower" else -1
        keys = [judged["loss"], sign * judged["score"], -judged["epochs"], judged["score"].isna()]
        order = pd.Series(list(zip(*(key.fillna(np.inf) for key in keys[::-1]), strict=True)))
        standing = 1 - (order.rank().to_numpy() - 1) / max(len(order) - 1, 1)
        found[name] = settings, judged.assign(standing=standing)
    return found


def winning(rows: pd.DataFrame) -> tuple[Mapping[Any, Any], dict[str, Any]]:
    """The winner's last row, and its settings, from one condition's rows."""
    (row,) = rows[rows["winner"]].to_dict("records")
    return row, json.loads(row["changes"])


def edge(spec: Mapping[str, Any], value: Any) -> str:
    """Which end of its range a value lies at, if either. Choices have ends only if numbers."""
    ((kind, values),) = spec.items()
    if kind == "choice":
        if isinstance(values, dict) or len(values) < 3 or not {*map(type, values)} <= {int, float}:
            return ""
        return {min(values): "low", max(values): "high"}.get(value, "")
    low, high, at = (math.log(x) if "log" in kind else x for x in (*values, value))
    share = (at - low) / (high - low)
    return "low" if share <= EDGE else "high" if share >= 1 - EDGE else ""


def levels(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Bin a setting's values: one bin for each choice, or up to five quantiles of a range."""
    count = int(np.clip(len(values) // 6, 2, 5))
    if not pd.api.types.is_numeric_dtype(values) or values.nunique() <= count:
        return values
    return pd.qcut(values, count, labels=False, duplicates="drop")


def importance(trials: pd.DataFrame, key: str) -> float:
    """The share of the variance in standing that this setting explains alone (ε²)."""
    tried = trials.dropna(subset=key)
    groups = tried["standing"].groupby(levels(tried[key]))
    if not 1 < groups.ngroups <= len(tried) / 2 or not trials["standing"].var():
        return math.nan
    total = (tried["standing"] - tried["standing"].mean()).pow(2).sum()
    within = (tried["standing"] - groups.transform("mean")).pow(2).sum()
    explained = total - within * (len(tried) - 1) / (len(tried) - groups.ngroups)
    overall = (trials["standing"] - trials["standing"].mean()).pow(2).sum()
    return max(0.0, float(explained / overall))
