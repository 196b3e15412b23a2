"""Which conditions are compared, and what comes of each comparison."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.findings import Findings, once
from slotlab.reports.intervals import ALPHA, FEWEST_PAIRS, UNKNOWN, Floats
from slotlab.reports.statistics import spread
from slotlab.training.tables.measures import Measure, measure_named

USUAL_SEEDS = (20, 100)


@once
def declared_contrasts(findings: Findings) -> list[dict[str, Any]]:
    """The study's contrasts that have data. A comparison of several runs has none."""
    return [
        entry
        for entry in (findings.runs[0].study["contrasts"] if len(findings.runs) == 1 else [])
        if all(
            name in findings.by_condition and len(findings.values(name, entry["measure"]))
            for name in (entry["condition"], entry["against"], *entry["relative_to"])
        )
    ]


@once
def contrasts_of(findings: Findings) -> pd.DataFrame:
    wanted = declared_contrasts(findings) or _usual(findings)
    table = pd.DataFrame([contrast(findings, **entry) for entry in wanted])
    if wanted:
        table["p_holm"] = statistics.holm(table["p"])
        table["clear"] = table["p_holm"] < ALPHA
    return table


def _usual(findings: Findings) -> list[dict[str, Any]]:
    """Default contrasts: each condition against its match in the earliest run, or the first."""
    earliest = {name: line[0] for line in findings.namesakes for name in line}
    firsts: dict[tuple[str, str], str] = {}
    scales, found = {}, []
    for name in findings.conditions:
        measure = _usual_measure(findings, name)
        # An RMSE is in the units of its target, so those of two targets cannot be compared.
        target = findings.settings[name].get("task.target") if measure == "test-rmse" else ""
        scales[name] = scale = measure, str(target)
        other = earliest.get(name, firsts.setdefault(scale, name))
        if other != name and scales[other] == scale:
            found.append({"condition": name, "against": other, "measure": measure})
    return [
        entry
        for entry in found
        if all(len(findings.values(entry[k], entry["measure"])) for k in ("condition", "against"))
    ]


def _usual_measure(findings: Findings, condition: str) -> str:
    column = findings.judged_by.get(condition)
    if findings.sequential and column != "test_rmse":
        return "final-accuracy"
    if condition in findings.fixation and not findings.results["status"].eq("solved").any():
        return "test-accuracy"
    return column.replace("_", "-") if column else "solved"


def contrast(
    findings: Findings,
    condition: str,
    against: str,
    relative_to: Sequence[str] = (),
    measure: str = "solved",
    name: str = "",
) -> dict[str, Any]:
    """Compare two conditions, or four for an interaction, and return a row of `contrasts.csv`.

    A time is censored at the cap. Where a diverged learner has no value, the test is on ranks,
    with that learner last, and `difference_of_the_rest` leaves it out.
    """
    conditions, kind = (condition, against, *relative_to), measure_named(measure)
    series = [findings.values(each, measure) for each in conditions]
    values = pd.concat(series, axis=1).to_numpy(float, na_value=np.nan).T
    present = ~np.isnan(values)
    cap = min(map(findings.cap_of, conditions)) if kind.has_own_cap else findings.cap
    sizes, shared = present.sum(axis=1).tolist(), int(present.all(axis=0).sum())
    rest, by_ranks = UNKNOWN, not kind.is_time and bool(np.isinf(values).any())
    if kind.is_time:
        effect = statistics.time_effect(values, cap)
        values = np.where(values > cap, np.inf, values)
    else:
        effect = statistics.rank_effect(values) if by_ranks else _of_means(kind, values)
        if by_ranks and (finite := np.isfinite(values)).any(axis=1).all():
            rest = _of_means(kind, np.where(finite, values, np.nan)).difference
    a, b = values[0, present[0]], values[1, present[1]]
    other = relative_to or ("", "")
    return {
        "name": name,
        "condition": condition,
        "against": against,
        "relative_to": other[0],
        "relative_against": other[1],
        "measure": measure,
        "cap": cap if kind.is_time else np.nan,
        "paired": bool(present.all()),
        "paired_seeds": shared if shared >= FEWEST_PAIRS or present.all() else 0,
        "learners": sizes[0],
        "learners_against": sizes[1],
        "diverged": findings.diverged[condition],
        "diverged_against": findings.diverged[against],
        "by_ranks": by_ranks,
        **spread(difference=effect.difference, ratio=effect.ratio, difference_of_the_rest=rest),
        "chance_sooner": np.nan if relative_to else statistics.chance_lower(a, b),
        **{f"power_{n}": statistics.power(effect.t, sizes, n) for n in USUAL_SEEDS},
        "p": effect.p,
    }


def _of_means(kind: Measure, values: Floats) -> statistics.Effect:
    values = values[:, np.isfinite(values).any(axis=0)]
    if kind.is_yes_or_no:
        return statistics.share_effect(values)
    return statistics.mean_effect(
        values, 1 if kind.is_percentage and np.nanmin(values) >= 0 else np.inf
    )
