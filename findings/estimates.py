"""The kinds of estimate that a finding can have. Each is a function of a study's `Findings`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slotlab.reports import statistics
from slotlab.reports.contrasts import contrast
from slotlab.reports.findings import Findings
from slotlab.reports.intervals import Estimate
from slotlab.reports.sections.outcomes.published import mean_of, values_of
from slotlab.reports.tables.table import Table, decimal, estimate, percent, signed, small
from slotlab.training.tables.measures import QUANTITIES, measure_named


class Result(NamedTuple):
    estimate: Estimate
    seeds: int  # in the smallest arm
    show: Callable[[float], str]
    diverged: int = 0  # learners, in all its arms

    def __str__(self) -> str:
        cell = estimate(statistics.spread(found=self.estimate), "found", self.show)
        return (cell.noting(f"{self.diverged:,} diverged") if self.diverged else cell).spoken


Estimator = Callable[[Findings], Result]
SHOWN = {"units": "{:.1f}".format, "epochs": "{:,.0f}".format, "loops": "{:,.0f}".format}
SHOWN |= dict.fromkeys(["test-rmse", "divergence", "sharing"], small)


def versus(a: str, b: str, measure: str = "solved", *relative_to: str) -> Estimator:
    """A ratio of restricted mean times, or else a difference of means."""

    def estimator(findings: Findings) -> Result:
        row, declared = contrast(findings, a, b, relative_to, measure), measure_named(measure)
        key = "ratio" if declared.is_time else "difference"
        show = decimal if declared.is_time else _points if declared.is_percentage else small
        diverged = sum(findings.diverged[name] for name in (a, b, *relative_to))
        seeds = min(row["learners"], row["learners_against"])
        return Result(_read(row, key), seeds, show, diverged)

    return estimator


def mean(condition: str, quantity: str) -> Estimator:
    """The mean of a published quantity, or of a contrast's measure that is a share."""

    def estimator(findings: Findings) -> Result:
        if quantity in QUANTITIES or quantity.startswith("errors/"):
            found = mean_of(quantity, values := values_of(findings, condition, quantity))
        elif measure_named(quantity).is_yes_or_no:
            values = findings.times(condition, quantity)
            found = statistics.proportion(values.sum(), len(values))
        else:
            found = statistics.mean(values := findings.times(condition, quantity), statistics.SHARE)
        seeds = len(findings.by_condition[condition]) if quantity == "sharing" else len(values)
        return Result(found, seeds, SHOWN.get(quantity, percent), findings.diverged[condition])

    return estimator


def gap(condition: str, measure: str, less: str) -> Estimator:
    """One measure less another, in the same learners."""

    def estimator(findings: Findings) -> Result:
        apart = (findings.values(condition, measure) - findings.values(condition, less)).dropna()
        return Result(
            statistics.mean(apart.to_numpy()), len(apart), _points, findings.diverged[condition]
        )

    return estimator


def passed_at_criterion(condition: str) -> Estimator:
    def estimator(findings: Findings) -> Result:
        met, solved = (findings.times(condition, key) for key in ("criterion", "solved"))
        total = int(np.isfinite(met).sum())
        found = statistics.proportion((np.isfinite(met) & (solved == met)).sum(), total)
        return Result(found, total, percent)

    return estimator


def cell(
    table: Callable[[Findings], list[Table]], condition: str, key: str, show: Callable[[float], str]
) -> Estimator:
    """An estimate that is read from one of the report's tables."""

    def estimator(findings: Findings) -> Result:
        row = table(findings)[0].data.set_index("condition").loc[condition]
        return Result(_read(row, key), len(findings.runs[0].seeds), show)

    return estimator


def _read(row: dict[str, float], key: str) -> Estimate:
    return Estimate(row[key], row[f"{key}_low"], row[f"{key}_high"])


def _points(x: float) -> str:
    return signed(100 * x, 1)
