"""One contrast, in plain words."""

import math

import numpy as np

from slotlab.reports.caveats import quoted
from slotlab.reports.findings import Findings
from slotlab.reports.intervals import ALPHA
from slotlab.reports.measures import MEASURES
from slotlab.reports.tables.contrasts import compared, sides
from slotlab.reports.tables.table import Row, decimal, estimate, percent, signed, small


def contrast_sentence(row: Row, findings: Findings) -> str:
    names = list(map(quoted, sides(row)[0] if row["name"] else compared(row)))
    if not MEASURES[row["measure"]].is_time:
        text = _of_means(row, findings, names)
    elif row["relative_to"]:
        text = _interaction_of_times(row, findings, names)
    else:  # this begins with a name, whose letters must stay as they are
        text = _of_times(row, findings, *names)
        return f"{row['name']}: {text}" if row["name"] else text
    return f"{row['name']}: {text}" if row["name"] else text[0].upper() + text[1:]


def _doubt(row: Row, findings: Findings) -> str:
    """Why a contrast is not clear, where its interval does not show why."""
    if min(row["learners"], row["learners_against"]) < 2:
        return "one seed gives no interval"
    if row["p"] < ALPHA and not row["clear"]:
        return f"not clear after correcting for {len(findings.contrasts):,} contrasts"
    if np.isnan(row["difference_low"]) and row["p"] < 1 and not row["by_ranks"]:
        return "every seed agrees, but they are too few"
    return ""


def _of_means(row: Row, findings: Findings, names: list[str]) -> str:
    measure = MEASURES[row["measure"]]
    stated = [
        _mean_in(findings, condition, name, row["measure"])
        for condition, name in zip(compared(row), names, strict=True)
    ]
    means = f"{measure.subject} {', '.join(stated[:-1])} and {stated[-1]}"
    if row["by_ranks"]:
        return f"{means}. {_of_ranks(row, findings, names)}"
    cell = estimate(
        row, "difference", (lambda x: signed(100 * x, 1)) if measure.is_share else small
    )
    details = "an interaction" if row["relative_to"] else "a difference"
    details += f" of {cell.text}" + (" points" if measure.is_share else "")
    details += f", {cell.aside}" if cell.aside else ""
    details += "" if row["clear"] else f"; {_doubt(row, findings) or 'not clear'}"
    return f"{means} ({details})."


def _mean_in(findings: Findings, condition: str, name: str, measure: str) -> str:
    values, total = findings.times(condition, measure), len(findings.by_condition[condition])
    finite = values[np.isfinite(values)]
    diverged = max(len(values) - len(finite), findings.diverged[condition])
    if not len(finite):
        return f"undefined in {name} ({diverged:,} of its {total:,} learners diverged)"
    mean = float(finite.mean())
    text = f"{mean:z.1%}".replace("-", "−") if MEASURES[measure].is_share else small(mean)
    if len(finite) == total:
        return f"{text} in {name}"
    lost = f"; {diverged:,} diverged" if diverged else ""
    return f"{text} in {name} ({len(finite):,} of its {total:,} learners{lost})"


def _of_ranks(row: Row, findings: Findings, names: list[str]) -> str:
    if row["relative_to"]:
        return "Without the diverged learners, an interaction would be biased, so none is given."
    lead = "With the diverged learners ranked as the worst,"
    if not row["clear"]:
        doubt = _doubt(row, findings)
        return f"{lead} neither condition is clearly better" + (f" ({doubt})." if doubt else ".")
    values = np.concatenate([findings.times(name, row["measure"]) for name in compared(row)])
    chance = row["chance_sooner"] if values.max() == math.inf else 1 - row["chance_sooner"]
    better, worse = names if chance > 0.5 else names[::-1]
    return (
        f"{lead} {better} is better: one of its learners beats one of {worse} in "
        f"{percent(max(chance, 1 - chance))} of comparisons."
    )


def _interaction_of_times(row: Row, findings: Findings, names: list[str]) -> str:
    cell = estimate(row, "ratio", decimal)
    means = [
        findings.times(name, row["measure"]).clip(max=row["cap"]).mean() for name in compared(row)
    ]
    first, second = (decimal(x / y if y else math.inf) for x, y in (means[:2], means[2:]))
    text = f"the interaction is {cell.text}"
    text += f" (95% interval {cell.aside})" if cell.aside else ""
    text += "" if row["clear"] else f", {_doubt(row, findings) or 'not clearly other than 1'}"
    a, b, c, d = names
    return (
        f"{text}. In time {MEASURES[row['measure']].goal}, {a} over {b} is {first}, "
        f"and {c} over {d} is {second}."
    )


def _of_times(row: Row, findings: Findings, a: str, b: str) -> str:
    goal, ratio, unit = MEASURES[row["measure"]].goal, row["ratio"], findings.unit
    cut_short = [findings.times(name, row["measure"]) > row["cap"] for name in compared(row)]
    if all(flags.all() for flags in cut_short):
        return f"{a} and {b} cannot be compared in time {goal}: every learner counts as the cap."
    if not row["clear"]:
        cell, doubt = estimate(row, "ratio", decimal), _doubt(row, findings)
        detail = ", ".join(filter(None, cell)) + (f"; {doubt}" if doubt else "")
        return f"{a} and {b} did not clearly differ in time {goal} (ratio {detail})."
    if ratio >= 2 or not 0 < row["ratio_low"] < row["ratio_high"] < math.inf:
        cell = estimate(row, "ratio", lambda x: f"{x:,.1f}" if 2 <= x < math.inf else decimal(x))
        bound = "at least " if [flags.any() for flags in cut_short] == [True, False] else ""
        interval = f" ({cell.aside})" if cell.aside else ""
        return f"{a} needed {bound}{cell.text} times as many {unit} as {b} {goal}{interval}."
    low, high = sorted(abs(row[end] - 1) for end in ("ratio_low", "ratio_high"))
    change = f"{abs(ratio - 1):.0%} {'more' if ratio > 1 else 'fewer'} {unit}"
    return f"{a} needed {change} than {b} {goal} ({low:.0%} to {high:.0%})."
