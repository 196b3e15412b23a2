"""What was kept and what was lost, in plain words."""

from slotlab.reports.caveats import quoted
from slotlab.reports.findings import Findings
from slotlab.reports.tables.table import Row, estimate, percent, records

MOST_SPOKEN = 3
NEARLY_ALL = 0.95


def retention_lead(findings: Findings) -> str:
    rows = records(findings.retention)
    blocked = [row for row in rows if row["in_turn"] and row["last_task_agreement"] >= 0]
    if len(rows) <= MOST_SPOKEN:
        accuracies = "; ".join(_stated(row, "final_accuracy") for row in rows)
        lead = f"Final accuracy over all the tasks was {accuracies}."
    else:
        ranked = sorted(rows, key=lambda row: row["final_accuracy"])
        low, high = (_stated(row, "final_accuracy") for row in (ranked[0], ranked[-1]))
        lead = f"Final accuracy over all the tasks ran from {low} to {high}."
    if not blocked:
        return lead
    if len(blocked) <= MOST_SPOKEN:
        shares = "; ".join(_stated(row, "last_task_agreement") for row in blocked)
        return f"{lead} The share of final answers that followed the last task's rule was {shares}."
    nearly_all = sum(row["last_task_agreement"] >= NEARLY_ALL for row in blocked)
    unlearnt = sum(
        _last_score(findings, row["condition"]) < NEARLY_ALL
        for row in blocked
        if row["last_task_agreement"] < NEARLY_ALL
    )
    doubt = f" In {unlearnt} of the rest, the last task itself scored below {NEARLY_ALL:.0%}."
    return (
        f"{lead} In {nearly_all} of the {len(blocked)} conditions that met their tasks in turn, "
        f"{NEARLY_ALL:.0%} or more of the final answers followed the last task's rule."
    ) + doubt * bool(unlearnt)


def _last_score(findings: Findings, condition: str) -> float:
    last = findings.visits[condition].groupby("seed").tail(1)[["seed", "position", "task"]]
    return float(findings.table("scores", [condition]).merge(last)["score"].mean())


def _stated(row: Row, measure: str) -> str:
    return f"{estimate(row, measure, percent).spoken} in {quoted(row['condition'])}"
