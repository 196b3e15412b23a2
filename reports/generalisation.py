"""Each learner's scores, from its rows in the tables `suites` and `relearning`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from slotlab.training.tables.results import MOMENTS


def suite_scores(rows: pd.DataFrame, settings: Mapping[str, Any]) -> pd.DataFrame:
    """Each seed's `accuracy` and any other scores, from one suite's rows at one moment."""
    if settings.get("withheld"):
        parts = rows.pivot(index="seed", columns="part", values="accuracy")
        seen, withheld = parts["seen"], parts["withheld"]
        memorised = (seen >= settings["passes"]) & (withheld < settings["fails"])
        flag = memorised.astype(float).where(seen.notna() & withheld.notna())
        return pd.DataFrame({"accuracy": withheld, "seen": seen, "memorised": flag})
    scores = rows.groupby("seed")[["accuracy"]].mean()
    if settings.get("lengths"):
        passed = rows.pivot(index="seed", columns="level", values="accuracy") >= settings["passes"]
        scores["horizon"] = (passed.cummin(axis=1) * passed.columns.to_numpy(float)).max(axis=1)
    return scores


def column_name(suite: str, score: str, moment: str) -> str:
    return "/".join(["suite", suite, *(p for p in (score, moment) if p not in ("accuracy", "end"))])


def relearning_times(rows: pd.DataFrame) -> pd.DataFrame:
    """From one test's rows, by seed: the `trained` and `fresh` nets' epochs, or infinity."""
    epochs = rows["epochs_to_solved"].to_numpy(float, na_value=np.inf)
    return rows.assign(time=epochs).pivot(index="seed", columns="start", values="time")


def result_columns(
    suites: pd.DataFrame, relearning: pd.DataFrame, settings: Mapping[str, Any], cap: int
) -> pd.DataFrame:
    """The results' `suite/...` and `relearning/...` columns, by seed. Some may be all null."""
    columns = {}
    for name, suite in settings.items():
        rows = suites[suites["suite"] == name]
        moments = {m: suite_scores(part, suite) for m, part in rows.groupby("moment")}
        for score in moments["end"]:
            for moment in MOMENTS[::-1]:
                values = moments.get(moment, moments["end"][:0])[score]
                columns[column_name(name, str(score), moment)] = values
    for test, rows in relearning.groupby("test", sort=False):
        times = relearning_times(rows)
        columns[f"relearning/{test}"] = times["trained"].replace(np.inf, np.nan)
        capped = times.clip(upper=cap)
        columns[f"relearning/{test}/savings"] = 1 - capped["trained"] / capped["fresh"]
    return pd.DataFrame(columns)
