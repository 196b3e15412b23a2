"""What each condition kept of its tasks, beside what it was given."""

from slotlab.reports.caveats import accuracy_note, diverged_note
from slotlab.reports.findings import Findings
from slotlab.reports.tables.table import Cell, Table, estimate, percent, points, records, row_name

CUES = {"scalar": "a code", "one-hot": "a one-hot cue", "once": "one cue a block", "none": "no cue"}
TRANSFER = {
    "backward_transfer": "Backward transfer",
    "forward_transfer": "Forward transfer",
    "forgetting": "Forgetting",
    "savings": "Savings",
}


def retention(findings: Findings) -> list[Table]:
    if not findings.scored:
        return []
    data = findings.retention
    cues = {name: CUES.get(findings.settings[name].get("task.cue", "")) for name in findings.scored}
    shared = len(set(cues.values())) == 1
    rows = [
        {
            "Condition": row_name(row["condition"]),
            "Is told": Cell(row["told"], "" if shared else cues[row["condition"]] or ""),
            "Stored cases": Cell(f"{row['stored_cases']:,}"),
            "Weights": Cell(
                f"{row['weights']:,.0f}", f"{row['diverged']:,} diverged" * (row["diverged"] > 0)
            ),
            "Final accuracy": estimate(row, "final_accuracy", percent),
            "All right": estimate(row, "all_right", percent),
            "Last-task agreement": estimate(row, "last_task_agreement", percent),
        }
        for row in records(data)
    ]
    note = (
        "Means over learners, with 95% intervals. Final accuracy is the mean score over the tasks "
        "at the end, and “all right” is the share of learners with no error on any. A diverged "
        "net's answers are wrong. Agreement is the share of final answers, on every task, that "
        "follow the last task's rule; where tasks overlap, a perfect learner has some too."
    )
    if shared and (cue := cues[findings.scored[0]]):
        note += f" Every net's input has {cue} for the operator."
    note += accuracy_note(findings)
    return [Table("retention", "", note, data.drop(columns=_transfer_columns()), rows)]


def transfer(findings: Findings) -> list[Table]:
    if not findings.scored:
        return []
    data = findings.retention[["condition", "diverged", *_transfer_columns()]]
    data = data[data[list(TRANSFER)].notna().any(axis=1) | (data["diverged"] > 0)]
    shown = {key: heading for key, heading in TRANSFER.items() if data[key].notna().any()}
    rows = [
        {"Condition": row_name(row["condition"])}
        | {heading: estimate(row, key, points) for key, heading in shown.items()}
        for row in records(data)
    ]
    note = (
        "Backward transfer is an earlier task's final score, less its score when it was last "
        "taught. Forward transfer is a later task's score just before it was first taught, less "
        "that at birth. Forgetting is an earlier task's best score after any stage but the last, "
        "less its final score."
    )
    if "savings" in shown:
        note += " Savings is the share of the time to learn that is saved when a task comes back."
    note += accuracy_note(findings)
    note += diverged_note(findings, "is left out of these means", findings.scored)
    return [Table("transfer", "Transfer", note, data, rows)] if shown else []


def _transfer_columns() -> list[str]:
    return [key + end for key in TRANSFER for end in ("", "_low", "_high")]
