"""The contrasts, and their names."""

import numpy as np

from slotlab.reports.caveats import quoted
from slotlab.reports.contrasts import USUAL_SEEDS
from slotlab.reports.findings import Findings
from slotlab.reports.measures import MEASURES
from slotlab.reports.tables.table import (
    Cell,
    Row,
    Table,
    decimal,
    estimate,
    points,
    records,
    signed,
    small,
)

MANY = 6


def contrasts(findings: Findings) -> list[Table]:
    found = records(findings.contrasts)
    if not found:
        return []
    are_times = [MEASURES[row["measure"]].is_time for row in found]
    heading, names = labels(found)
    rows = [
        {heading: Cell(name, _who_counts(row, findings))}
        | {f"Difference in {findings.unit}" if all(are_times) else "Difference": _difference(row)}
        | ({"Ratio": estimate(row, "ratio", decimal)} if any(are_times) else {})
        | {
            f"Chance of being {'sooner' if all(are_times) else 'lower'}": estimate(
                row, "chance_sooner", decimal
            ),
            "p (Holm)": estimate(row, "p_holm", _p_value),
        }
        | {f"Power at {n} seeds": estimate(row, f"power_{n}", decimal) for n in USUAL_SEEDS}
        for row, name in zip(found, names, strict=True)
    ]
    return [Table("contrasts", "", _note(findings, found, are_times), findings.contrasts, rows)]


def _note(findings: Findings, found: list[Row], are_times: list[bool]) -> str:
    note = (
        "These contrasts were declared in the study."
        if findings.declared
        else "Each condition is compared with its match in the earliest run, or else with the "
        "first condition; treat these as exploratory."
        if findings.namesakes
        else "No contrasts were declared, so each condition is compared with the first; "
        "treat them as exploratory."
    )
    if any(are_times):
        note += " Times are compared as restricted means, and a diverged learner counts as the cap."
    if not all(are_times):
        note += " Scores and errors are compared as plain means."
    note += (
        " Seeds that the conditions share are paired. A 95% interval and its p value come from "
        "one t test, which allows for skewness. The p values then have Holm's correction, and a "
        "difference is called clear if that is below 0.05. Power is that of one uncorrected test, "
        "if the effect is the one seen here."
    )
    if any(row["relative_to"] for row in found):
        note += (
            " An interaction is a difference of two differences. For times it is also a ratio of "
            "two ratios, and is tested on the logarithm of that ratio."
        )
    if any(row["by_ranks"] for row in found):
        note += (
            " Where a diverged learner has no value, there is no difference of means. The chance "
            "and the test then rank it as the worst."
        )
    return note


def _difference(row: Row) -> Cell:
    measure = MEASURES[row["measure"]]
    show = signed if measure.is_time else points if measure.is_share else small
    if row["by_ranks"] and np.isfinite(rest := row["difference_of_the_rest"]):
        return Cell("–", f"{show(rest)} without the diverged")
    return estimate(row, "difference", show)


def _p_value(p: float) -> str:
    return "<\xa00.001" if p < 0.001 else f"{p:.3f}"


def _who_counts(row: Row, findings: Findings) -> str:
    """Whatever sets a contrast apart from one of all the learners, seed by seed."""
    remarks = []
    if len(findings.runs) > 1:
        paired = row["paired_seeds"]
        remarks.append(f"{paired:,} seeds paired" if paired else "unpaired")
    counted = row["learners"], row["learners_against"]
    if counted != tuple(len(findings.by_condition[row[k]]) for k in ("condition", "against")):
        remarks.append(f"of {counted[0]:,} and {counted[1]:,} learners")
    if any(diverged := [findings.diverged[name] for name in compared(row)]):
        remarks.append("diverged: " + " and ".join(f"{count:,}" for count in diverged))
    return "; ".join(remarks)


def compared(row: Row) -> list[str]:
    """A contrast's two or four conditions."""
    keys = "condition", "against", "relative_to", "relative_against"
    return [row[key] for key in keys if row[key]]


def sides(row: Row) -> tuple[list[str], str]:
    """A contrast's two or four conditions, and the point of the grid that they share."""
    names = [name.split(", ") for name in compared(row)]
    shared: list[str] = []
    while all(parts[1:] and "=" in parts[-1] and parts[-1] == names[0][-1] for parts in names):
        shared.insert(0, names[0][-1])
        names = [parts[:-1] for parts in names]
    return [", ".join(parts) for parts in names], ", ".join(shared)


def labels(found: list[Row]) -> tuple[str, list[str]]:
    """A heading, and each one's name. What many contrasts are all against is said once."""
    against = {(row["against"], row["measure"], row["relative_to"]) for row in found}
    if len(found) > MANY and len(against) == 1 and not found[0]["relative_to"]:
        aside = MEASURES[found[0]["measure"]].aside
        heading = f"Against {quoted(found[0]['against'])}" + f" ({aside})" * bool(aside)
        return heading, [row["condition"] for row in found]
    return "Contrast", list(map(label, found))


def label(row: Row) -> str:
    names, point = sides(row)
    a, b, *rest = map(quoted, names)
    if rest and row["name"]:
        return str(row["name"])
    text = f"{a} against {b}" + (f", relative to {rest[0]} against {rest[1]}" if rest else "")
    asides = ", ".join(filter(None, [MEASURES[row["measure"]].aside, point]))
    return f"{text} ({asides})" if asides else text
