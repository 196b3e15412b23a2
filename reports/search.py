"""What a search's trials say of each setting."""

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from slotlab.reports.findings import Findings

EDGE = 0.05  # of a range, on its own scale
LOWER_IS_BETTER = ("solved", "criterion", "loops", "test-loss", "validation-loss", "divergence")
SCORE_NAMES = {
    "solved": "Restricted mean epochs to solve",
    "criterion": "Restricted mean epochs to the criterion",
    "loops": "Restricted mean loops to the criterion",
}


def searches(findings: "Findings") -> dict[str, tuple[dict[str, Any], pd.DataFrame]]:
    """By condition: its `[search]`, and a row for each trial with its `standing`.

    That runs from 0 to 1 for the best. A trial that went further stands higher, as scores at
    different rungs cannot be compared. Under PBT it is the standing before any was replaced.
    """
    found = {}
    for name, rows in findings.table("search", findings.conditions).groupby(
        "condition", sort=False
    ):
        settings = findings.run_of(str(name))[0].study["search"]
        judged = rows.drop_duplicates(
            "trial", keep="first" if settings["scheduler"] == "pbt" else "last"
        )
        sign = 1 if settings["score"] in LOWER_IS_BETTER else -1
        keys = [judged["loss"], sign * judged["score"], -judged["epochs"], judged["score"].isna()]
        order = pd.Series(list(zip(*(key.fillna(np.inf) for key in keys[::-1]), strict=True)))
        standing = 1 - (order.rank().to_numpy() - 1) / max(len(order) - 1, 1)
        found[str(name)] = settings, judged.assign(standing=standing)
    return found


def winning(rows: pd.DataFrame) -> tuple[Mapping[Any, Any], dict[str, Any]]:
    """From one condition's rows: the winner's last, and its settings."""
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
    """A group for each choice, or for each of a few equally full stretches of a range."""
    count = int(np.clip(len(values) // 6, 2, 5))
    if not pd.api.types.is_numeric_dtype(values) or values.nunique() <= count:
        return values
    return pd.qcut(values, count, labels=False, duplicates="drop")


def importance(trials: pd.DataFrame, key: str) -> float:
    """The share of the variance in standing that this setting explains alone: ε², less chance."""
    own = trials.dropna(subset=key)
    groups = own["standing"].groupby(levels(own[key]))
    if not 1 < groups.ngroups <= len(own) / 2 or not trials["standing"].var():
        return math.nan
    spread, noise = (
        (own["standing"] - own["standing"].mean()),
        own["standing"] - groups.transform("mean"),
    )
    explained = spread.pow(2).sum() - noise.pow(2).sum() * (len(own) - 1) / (
        len(own) - groups.ngroups
    )
    return max(
        0.0, float(explained / (trials["standing"] - trials["standing"].mean()).pow(2).sum())
    )
