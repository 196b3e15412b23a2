"""AY and BX errors, beside those of people."""

from typing import Any

import pandas as pd
from scipy import stats

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.course import mean_while_learning
from slotlab.reports.findings import Findings
from slotlab.reports.statistics import ANY, SHARE, spread
from slotlab.reports.tables.table import Cell, Table, decimal, estimate, percent, records, row_name

PEOPLE = {"AX": 0.054, "AY": 0.136, "BX": 0.045, "BY": 0.022}  # Gonthier et al. 2016
TWELVE_AX = {"AX": "target", "AY": "wrong probe", "BX": "wrong cue", "BY": "other pair"}
INDICES = {"proactive_index": "Proactive index", "d_prime_context": "d′-context"}


def context(findings: Findings) -> list[Table]:
    found: list[dict[str, Any]] = []
    for name, own in findings.by_condition.items():
        course, cpt = findings.course[name], findings.settings[name]["task.kind"] == "ax-cpt"
        kinds = {kind: kind for kind in PEOPLE} if cpt else TWELVE_AX
        phases = {}
        if tracked := (course["measure"] == "proactive_index").any():
            measures = {k: f"errors/{kind}" for k, kind in kinds.items()} | {k: k for k in INDICES}
            phases["while learning"] = {
                k: mean_while_learning(course, m) for k, m in measures.items()
            }
        if cpt or tracked:
            errors = findings.table("errors", [name]).query("trials > 0")
            rates = errors["errors"] / errors["trials"]
            phases["at the end"] = {
                k: rates[errors["trial_type"] == kind] for k, kind in kinds.items()
            }
            phases["at the end"] |= {index: own[index] for index in INDICES}
        for phase, values in phases.items():
            means = {
                key: statistics.mean(each, ANY if key in INDICES else SHARE)
                for key, each in values.items()
            }
            found.append({"condition": name, "when": phase} | spread(**means))
    if not found:
        return []
    ax, ay, bx, _ = PEOPLE.values()
    indices = (ay - bx) / (ay + bx), stats.norm.ppf(1 - ax) - stats.norm.ppf(bx)
    people = {"condition": "people, on AX-CPT", "when": "", **PEOPLE}
    data = pd.DataFrame([*found, people | dict(zip(INDICES, indices, strict=True))])
    rows = [
        {"Condition": row_name(row["condition"]), "When": Cell(row["when"])}
        | {f"{kind} errors": estimate(row, kind, percent) for kind in PEOPLE}
        | {heading: estimate(row, index, decimal) for index, heading in INDICES.items()}
        for row in records(data)
    ]
    note = (
        "Means over learners, with frozen weights on fresh streams. The proactive index is "
        "(AY − BX) / (AY + BX), and d′-context is z(AX hits) − z(BX false alarms); both use rates "
        "corrected as (count + 0.5) / (n + 1), so with no errors they reflect only the numbers of "
        "trials. People's rates are from Gonthier et al. (2016), whose trial proportions may "
        "differ, and their two indices are computed here from those mean rates."
    )
    note += diverged_note(findings, "counts up to then, and as wrong at the end")
    return [Table("context", "Anticipation and context", note, data, rows)]
