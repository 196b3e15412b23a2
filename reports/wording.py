"""Findings as text: the answer in plain words, and the cells of the tables."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from slotlab.reports.findings import MEASURES, USUAL_SEEDS, Findings

Row = Mapping[Any, Any]
MOST_SPOKEN = 6  # contrasts; the rest are left to the table


class Cell(NamedTuple):
    text: str
    interval: str = ""


def percent(x: float) -> str:
    """Never rounds a near miss up to 100%, nor a rare event down to 0%."""
    digits = next((n for n in (1, 2, 3) if not 0 < x < 1 or 0 < round(100 * x, n) < 100), 4)
    return f"{x:.{digits if 0 < x < 1 else 0}%}"


def answer(findings: Findings) -> list[str]:
    """Paragraphs that say what happened, and no more than the intervals allow."""
    summary, cap = findings.summary, f"{findings.cap:,} {findings.unit}"
    learners = summary["seeds"].sum()
    met, solved = (round((summary[f"share_{m}"] * summary["seeds"]).sum()) for m in MEASURES)
    contrasts = [row for row in records(findings.contrasts) if solved or row["measure"] != "solved"]
    if solved:
        who = "Every learner" if solved == learners else f"{solved:,} of {learners:,} learners"
        lead = f"{_verdict(contrasts) or _quickest(findings)} {who} solved it within {cap}."
    else:
        lead = (
            f"No learner solved the task within {cap}; {met:,} of {learners:,} met the criterion."
        )

    sentences = [_contrast(row, findings.unit) for row in contrasts[:MOST_SPOKEN]]
    if len(contrasts) > MOST_SPOKEN:
        clear = sum(row["clear"] for row in contrasts)
        sentences = [f"{clear} of the {len(contrasts)} contrasts show a clear difference."]

    results, notes = findings.results, []
    reached = results[results["epochs_to_criterion"].notna()]
    if early := int(
        (reached["epochs_to_solved"] > reached["epochs_to_criterion"]).fillna(True).sum()
    ):
        notes.append(
            f"Of those that met the usual criterion, {early:,} in {len(reached):,} could not yet "
            "pass a fresh probe when they did."
        )
    if diverged := summary["diverged"].sum():
        notes.append(f"{diverged:,} diverged, and count as unsolved.")
    return [text for text in (lead, " ".join(sentences), " ".join(notes)) if text]


def _verdict(contrasts: list[Row]) -> str:
    """If a few contrasts all have one reference, where that reference stands among the rest."""
    references = {(row["against"], row["measure"]) for row in contrasts}
    if len(references) != 1 or len(contrasts) > MOST_SPOKEN or contrasts[0]["measure"] != "solved":
        return ""
    sides: dict[str, list[str]] = {"sooner": [], "later": [], "not clearly sooner or later": []}
    for row in contrasts:
        side = "sooner" if row["ratio"] > 1 else "later"
        sides[side if row["clear"] else "not clearly sooner or later"].append(row["condition"])
    clauses = [f"{side} than {' and '.join(names)}" for side, names in sides.items() if names]
    return f"{contrasts[0]['against']} solved the task {', and '.join(clauses)}."


def _quickest(findings: Findings) -> str:
    best = min(records(findings.summary), key=lambda row: row["restricted_mean_to_solved"])
    mean = _estimate(best, "restricted_mean_to_solved", _time(findings.cap))
    overlapping = findings.summary["restricted_mean_to_solved_low"].le(
        best["restricted_mean_to_solved_high"]
    )
    details = [f"95% interval {mean.interval}"] * bool(mean.interval)
    details += [f"it overlaps {overlapping.sum() - 1} of the others"] * int(overlapping.sum() > 1)
    details += ["unsolved learners count as the cap"] * (best["share_solved"] < 1)
    aside = f" ({'; '.join(details)})" * bool(details)
    lead = "had the lowest mean," if len(findings.conditions) > 1 else "took a mean of"
    return f"To solve the task, {best['condition']} {lead} {mean.text} {findings.unit}{aside}."


def _contrast(row: Row, unit: str) -> str:
    a, b, ratio = row["condition"], row["against"], row["ratio"]
    goal = "solve it" if row["measure"] == "solved" else "meet the criterion"
    if not row["clear"]:
        cell = _estimate(row, "ratio", "{:.2f}".format)
        detail = ", ".join(filter(None, cell))
        return f"{a} and {b} did not clearly differ in time to {goal} (ratio {detail})."
    if ratio >= 2:
        cell = _estimate(row, "ratio", "{:.1f}".format)
        return f"{a} needed {cell.text} times as many {unit} as {b} to {goal} ({cell.interval})."
    low, high = sorted(abs(row[end] - 1) for end in ("ratio_low", "ratio_high"))
    change = f"{abs(ratio - 1):.0%} {'more' if ratio > 1 else 'fewer'} {unit}"
    return f"{a} needed {change} than {b} to {goal} ({low:.0%} to {high:.0%})."


def condition_table(findings: Findings) -> list[dict[str, Cell]]:
    time, unit = _time(findings.cap), findings.unit
    return [
        {
            "Condition": Cell(row["condition"]),
            "Weights": Cell(f"{row['weights']:,}"),
            "Seeds": Cell(
                f"{row['seeds']:,}", f"{row['diverged']:,} diverged" * (row["diverged"] > 0)
            ),
            "Met criterion": _estimate(row, "share_criterion", percent),
            f"Median {unit} to criterion": _estimate(row, "median_to_criterion", time),
            "Solved": _estimate(row, "share_solved", percent),
            f"Median {unit} to solve": _estimate(row, "median_to_solved", time),
            "Restricted mean to solve": _estimate(row, "restricted_mean_to_solved", time),
            "Test accuracy": _estimate(row, "test_accuracy", "{:.2%}".format),
            "Majority baseline": Cell(percent(row["majority_accuracy"])),
        }
        for row in records(findings.summary)
    ]


def contrast_table(findings: Findings) -> list[dict[str, Cell]]:
    return [
        {
            "Contrast": Cell(contrast_label(row)),
            f"Difference in {findings.unit}": _estimate(row, "difference", _signed),
            "Ratio": _estimate(row, "ratio", "{:.2f}".format),
            "Chance of being sooner": Cell(f"{row['chance_sooner']:.2f}"),
            "p (Holm)": Cell("< 0.001" if row["p_holm"] < 0.001 else f"{row['p_holm']:.3f}"),
            **{f"Power at {n} seeds": Cell(f"{row[f'power_{n}']:.2f}") for n in USUAL_SEEDS},
        }
        for row in records(findings.contrasts)
    ]


def contrast_label(row: Row) -> str:
    aside = "" if row["measure"] == "solved" else " (criterion)"
    return f"{row['condition']} against {row['against']}{aside}"


def settings_tables(findings: Findings) -> tuple[dict[str, str], list[dict[str, Cell]]]:
    """The settings that all conditions share, and a row of the others for each condition."""
    texts = {
        name: {
            key: v if isinstance(v, str) else json.dumps(v, default=str) for key, v in own.items()
        }
        for name, own in findings.settings.items()
    }
    first = next(iter(texts.values()))
    shared = {
        k: text for k, text in first.items() if all(own.get(k) == text for own in texts.values())
    }
    rest = {
        name: [f"{k} = {t}" for k, t in own.items() if k not in shared]
        for name, own in texts.items()
    }
    rows = [
        {"Condition": Cell(name), "Own settings": Cell(", ".join(own))}
        for name, own in rest.items()
    ]
    return shared, rows if any(rest.values()) else []


def records(table: pd.DataFrame) -> list[Row]:
    return list(table.to_dict("records"))


def _estimate(row: Row, name: str, show: Callable[[float], str]) -> Cell:
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    known = math.isfinite(low) and not math.isnan(high)
    return Cell(show(value), f"{show(low)} to {show(high)}" if known else "")


def _time(cap: float) -> Callable[[float], str]:
    return lambda x: f"{x:,.0f}" if x <= cap else f"over {cap:,}"


def _signed(x: float) -> str:
    return f"{x:+,.0f}".replace("-", "−") if round(x) else "0"
