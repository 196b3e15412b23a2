"""The test suites, what was withheld, and the audit of that."""

from typing import Any

import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.findings import Findings
from slotlab.reports.generalisation import MOMENTS
from slotlab.reports.statistics import SHARE, spread
from slotlab.reports.store.names import folder_names
from slotlab.reports.tables.table import (
    Cell,
    Table,
    decimal,
    estimate,
    out_of,
    percent,
    records,
    row_name,
)

WHEN = {"criterion": "At the criterion", "solved": "When solved", "end": "At the end"}
FEWEST_SIZES = 3


def suites(findings: Findings) -> list[Table]:
    return [
        _withheld(findings, name) if own.get("withheld") else _plain(findings, name, own)
        for name, own in findings.suites.declared.items()
    ]


def suite_summary(findings: Findings, suite: str) -> pd.DataFrame:
    """A row for each condition and moment."""
    found = []
    for (condition, moment), scores in findings.suites.scores(suite).items():
        row: dict[str, Any] = {"condition": condition, "moment": moment, "learners": len(scores)}
        means = {
            key: scores[key].dropna().to_numpy() for key in ("accuracy", "seen") if key in scores
        }
        row |= spread(**{key: statistics.mean(values, SHARE) for key, values in means.items()})
        if "horizon" in scores:
            row |= spread(horizon=statistics.median(scores["horizon"].to_numpy(), float("inf")))
        if "memorised" in scores:
            flags = scores["memorised"].dropna().to_numpy()
            row |= {"matched": len(flags), "memorised_count": int(flags.sum())}
            row |= spread(memorised=statistics.proportion(int(flags.sum()), len(flags)))
        found.append(row)
    return pd.DataFrame(found)


def _plain(findings: Findings, name: str, settings: dict[str, Any]) -> Table:
    data, rows = suite_summary(findings, name), []
    for condition, own in data.groupby("condition", sort=False):
        at, seeds = (
            {r["moment"]: r for r in records(own)},
            len(findings.by_condition[str(condition)]),
        )
        row = {"Condition": row_name(str(condition))}
        for moment in MOMENTS:
            row[WHEN[moment]] = estimate(at.get(moment, {}), "accuracy", percent)
        counts = ", ".join(f"{at.get(m, {}).get('learners', 0):,}" for m in MOMENTS[:2])
        row["Learners at each"] = Cell(f"{counts}, {seeds:,}")
        if "horizon" in own:
            longest = max(settings["lengths"])
            row["Median horizon at the end"] = estimate(
                at["end"],
                "horizon",
                lambda x, top=longest: f"{x:,.0f}" + "+" * (x >= top),  # type: ignore[misc]
            )
        for reference, scores in findings.suites.references(name, str(condition)).items():
            row[reference.capitalize()] = Cell(percent(scores["accuracy"].mean()))
        rows.append(row)
    note = "Mean accuracy of frozen weights, with 95% intervals, over the learners that got there."
    if "lengths" in settings:
        note += (
            " It is the mean over the lengths. A learner's horizon is the longest length up to "
            f"which it scored {percent(settings['passes'])} at every one tested."
        )
    note += " It is the mean over the levels of noise." * ("noise" in settings)
    note += diverged_note(findings, "is wrong at the end")
    return Table(_file(findings, name), f"The suite “{name}”", note, data, _aligned(rows))


def _withheld(findings: Findings, name: str) -> Table:
    data, rows, shown = suite_summary(findings, name), [], set()
    settings, trials = findings.suites.declared[name], findings.suites.trials(name)
    for condition, own in data.groupby("condition", sort=False):
        at, condition = {row["moment"]: row for row in records(own)}, str(condition)
        end, solved = at["end"], at.get("solved", {})
        rows.append(
            {"Learner": row_name(condition)}
            | {"Withheld steps": Cell(f"{trials[condition]:,.0f}")}
            | {
                "Seen": estimate(end, "seen", percent),
                "Withheld": estimate(end, "accuracy", percent),
            }
            | {"Memorised": out_of(end, "memorised", end["memorised_count"], end["matched"])}
            | {"Solved": Cell(f"{solved.get('learners', 0):,} of {end['learners']:,}")}
            | {"Withheld, when solved": estimate(solved, "accuracy", percent)}
        )
    for condition in data["condition"].unique():
        if (split := findings.suites.split(condition)) not in shown:
            shown.add(split)
            for reference, scores in findings.suites.references(name, condition).items():
                seen, withheld = scores["seen"].mean(), scores["accuracy"].mean()
                flag = seen >= settings["passes"] and withheld < settings["fails"]
                rows.append(
                    {"Learner": Cell(f"Reference: {reference}", split)}
                    | {"Seen": Cell(percent(seen)), "Withheld": Cell(percent(withheld))}
                    | {"Memorised": Cell("yes" if flag else "no")}
                )
    note = (
        "Final weights, except in the last column. Seen and withheld steps are matched on their "
        "response, trial type and place in the string, and each response counts equally. A learner "
        f"has memorised if it scores {percent(settings['passes'])} on the seen ones and below "
        f"{percent(settings['fails'])} on the withheld ones. Steps are a mean for each learner. "
        "The references train on 128,000 steps of the same task."
    )
    note += diverged_note(findings, "is wrong on both kinds of step, so it has not memorised")
    return Table(
        _file(findings, name), f"Seen against withheld (“{name}”)", note, data, _aligned(rows)
    )


def size_by_strings(findings: Findings) -> list[Table]:
    """For each growing condition that was run at several sizes of training set."""
    found: list[dict[str, Any]] = []
    for line, names in findings.lines("withhold.strings").items():
        if len(names) >= FEWEST_SIZES and names[0] in [*findings.growing, *findings.cascades]:
            strings = [findings.settings[name]["withhold.strings"] for name in names]
            units = [findings.by_condition[n].set_index("seed")["units"] for n in names]
            slope = statistics.mean_slope(
                strings, pd.concat(units, axis=1).dropna().to_numpy(float)
            )
            found.append(
                {"condition": line, "learners": sum(map(len, units))}
                | {"strings": ", ".join(f"{count:,}" for count in strings)}
                | {"units": ", ".join(f"{own.mean():.1f}" for own in units)}
                | {"capped": pd.concat(findings.by_condition[n] for n in names)["hit_cap"].mean()}
                | spread(slope=slope)
            )
    rows = [
        {"Condition": Cell(row["condition"]), "Learners": Cell(f"{row['learners']:,}")}
        | {"Strings": Cell(row["strings"]), "Mean final size at each": Cell(row["units"])}
        | {"Units for each doubling": estimate(row, "slope", decimal)}
        | {"Hit the cap": Cell(percent(row["capped"]))}
        for row in found
    ]
    note = "The mean over seeds of each seed's least-squares slope. A cap flattens it."
    note += diverged_note(findings, "counts with the size that it had by then")
    title = "Size against the number of training strings"
    return [Table("size-by-strings", title, note, pd.DataFrame(found), rows)] if found else []


def audit(findings: Findings) -> list[Table]:
    table = findings.table("audit")
    if table.empty:
        return []
    totals = table.groupby(["condition", "source"], sort=False)[["steps", "sightings"]].sum()
    rows = [
        {"Condition": row_name(str(name)), "Withheld": Cell(findings.suites.split(str(name)))}
        | {"Read": Cell(", ".join(own["source"].replace("final", "the task")))}
        | {
            "Steps": Cell(f"{own['steps'].sum():,}"),
            "Sightings": Cell(f"{own['sightings'].sum():,}"),
        }
        for name, own in totals.reset_index().groupby("condition", sort=False)
    ]
    note = (
        "Every symbol that any learner trained on, in every stage and from any rehearsal buffer, "
        "was read for what should have been withheld."
    )
    return [Table("audit", "Audit of what was withheld", note, totals.reset_index(), rows)]


def _file(findings: Findings, suite: str) -> str:
    return f"suite-{folder_names(findings.suites.declared)[suite]}-summary"


def _aligned(rows: list[dict[str, Cell]]) -> list[dict[str, Cell]]:
    headings = dict.fromkeys(heading for row in rows for heading in row)
    return [{heading: row.get(heading, Cell("")) for heading in headings} for row in rows]
