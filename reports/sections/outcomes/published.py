"""Published figures, beside this study's."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import quoted
from slotlab.reports.findings import Findings, once
from slotlab.reports.intervals import Estimate, Floats
from slotlab.reports.measures import bounds, column_values
from slotlab.reports.section import Role, Section, Sentence
from slotlab.reports.sections.outcomes import CONDITIONS
from slotlab.reports.sections.outcomes.streaks import spent
from slotlab.reports.statistics import spread
from slotlab.reports.tables.table import Cell, Table, estimate, format_of, records, row_name, whole
from slotlab.training.tables.measures import QUANTITIES
from slotlab.training.tables.schema import Column

FORMATS = {"units": lambda x: f"{x:.1f}".removesuffix(".0"), "epochs": whole, "loops": whole}


def quantity_column(quantity: str) -> Column:
    """The declaration of one of `QUANTITIES`, or of `errors/TRIAL TYPE`."""
    errors = replace(QUANTITIES["test-errors"], title=f"errors on {quantity.partition('/')[2]}")
    return QUANTITIES.get(quantity, errors)


@once
def published(findings: Findings) -> list[Table]:
    found = []
    for entry in findings.runs[0].study["published"] if len(findings.runs) == 1 else []:
        if len(values := values_of(findings, entry["condition"], entry["quantity"])):
            finite = pd.Series(values[np.isfinite(values)])
            found.append(
                entry
                | spread(ours=mean_of(entry["quantity"], values))
                | {"least": finite.min(), "most": finite.max()}
                | {"left_out": len(values) - len(finite)}
            )
    data, rows = pd.DataFrame(found), []
    for row in records(data):
        column = quantity_column(row["quantity"])
        show = FORMATS.get(row["quantity"], format_of(column))
        ranged = row["quantity"] != "solved" and np.isfinite(row["least"])
        span = " to ".join(dict.fromkeys(map(show, (row["least"], row["most"])))) if ranged else ""
        here = estimate(row, "ours", show)
        if row["left_out"]:
            here = here.noting(f"without {row['left_out']:,} that diverged")
        rows.append(
            {"Condition": row_name(row["condition"]), "Quantity": Cell(column.heading)}
            | {"Published": Cell(row["figure"], row["source"])}
            | {"Here": here, "Range here": Cell(span)}
        )
    note = "Ours are means over all learners, solved or not, with 95% intervals."
    return [Table("published", "Beside the published figures", note, data, rows)] if rows else []


def mean_of(quantity: str, values: Floats) -> Estimate:
    if quantity == "solved":
        return statistics.proportion(int(values.sum()), len(values))
    if quantity == "sharing":  # its values are of pairs of heads, which are not independent
        return Estimate(float(values.mean()), np.nan, np.nan)
    return statistics.mean(values, bounds(quantity_column(quantity)))


def values_of(findings: Findings, condition: str, quantity: str) -> Floats:
    """A quantity for each learner: none if it does not apply, and infinite for a diverged net."""
    values: Any = None
    if quantity.startswith("errors/"):
        errors = findings.table("errors", [condition])
        errors = errors[errors["trial_type"] == quantity.removeprefix("errors/")]
        values = errors["errors"] / errors["trials"]
    elif quantity == "sharing":
        pairs = findings.table("sharing", [condition])
        if len(pairs) and pairs["shared"].nunique() > 1:
            by_shared = pairs.groupby("shared")["correlation"].mean()
            values = (
                pairs["correlation"][pairs["shared"] == by_shared.index[-1]] - by_shared.iloc[0]
            )
    elif quantity == "loops":
        if findings.settings.get(condition, {}).get("training.criterion_streak"):
            values = spent(findings, condition, "loops")
    elif condition in findings.by_condition:
        results, name = findings.by_condition[condition], QUANTITIES[quantity].name
        derived = {
            "solved": results["status"] == "solved",
            "test-accuracy": results["test_accuracy"],
            "test-errors": 1 - results["test_accuracy"],
        }
        if quantity in derived:
            values = derived[quantity]
        elif name in results and (results[name].notna().any() or findings.diverged[condition]):
            values = column_values(results, name)
    return np.zeros(0) if values is None else np.asarray(values.dropna(), float)


def _sentences(findings: Findings, most: int) -> list[Sentence]:
    return [Sentence(Role.REFERENCE, " ".join(map(_beside, published(findings)[0].rows[:most])))]


def _beside(row: dict[str, Cell]) -> str:
    name, ours = quoted(", ".join(filter(None, row["Condition"]))), row["Here"].text
    if "diverged" in row["Here"].aside:
        ours = row["Here"].spoken
    return f"{row['Quantity'].text} in {name}: {ours} (published: {row['Published'].text})."


SECTION = Section(
    CONDITIONS,
    published,
    tables=[published],
    sentences=lambda findings: _sentences(findings, 6) if findings.untimed else [],
    timed_sentences=lambda findings: _sentences(findings, 16),
)
