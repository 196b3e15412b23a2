"""How each condition fared."""

from slotlab.reports.caveats import accuracy_note, diverged_note
from slotlab.reports.findings import Findings
from slotlab.reports.tables.table import (
    Cell,
    Table,
    estimate,
    percent,
    records,
    row_name,
    seeds_cell,
    time,
)

FEW_SEEDS = 30  # with fewer, a kind that is one learner in ten is often missed


def conditions(findings: Findings) -> list[Table]:
    if findings.untimed:
        return conditions(findings.timed) if findings.timed else []
    shown, unit = time(findings.cap, "never" * findings.sequential), findings.unit
    fixates = len(findings.fixation)
    accuracy = "Test accuracy" + (" on decisions" if fixates == len(findings.conditions) else "")
    rows = [
        {
            "Condition": row_name(row["condition"]),
            "Weights": Cell(f"{row['weights']:,.0f}"),
            "Seeds": seeds_cell(row),
            "Met criterion": estimate(row, "share_criterion", percent),
            f"Median {unit} to criterion": estimate(row, "median_to_criterion", shown),
            "Solved": estimate(row, "share_solved", percent),
            f"Median {unit} to solve": estimate(row, "median_to_solved", shown),
            "Restricted mean to solve": estimate(row, "restricted_mean_to_solved", shown),
            accuracy: estimate(row, "test_accuracy", "{:.2%}".format),
            "Majority baseline": Cell(percent(row["majority_accuracy"])),
        }
        | ({"Fixation held": estimate(row, "fixation_accuracy", percent)} if fixates else {})
        for row in records(findings.summary)
    ]
    for row, name in zip(rows, findings.conditions, strict=True):
        if name in findings.in_turn:  # its life is its own length, whatever the cap
            row |= {
                k: Cell("never")
                for k, cell in row.items()
                if cell.text.startswith("over ") and k.startswith("Median")
            }
            row["Restricted mean to solve"] = Cell("–")
    note = "Small figures are 95% intervals. A learner meets the criterion with a run of "
    if findings.sequential:
        rows = [{k: cell for k, cell in row.items() if "Restricted" not in k} for row in rows]
        note += (
            "error-free epochs in its last block, and is solved once its frozen weights then get "
            "every case of every task right. It may lose some again before the end."
        )
    else:
        note += (
            "error-free epochs, and is solved once its frozen weights also make no error on a "
            "fresh probe, which is balanced over a state machine's transitions. "
            "A probe is a sample, not a proof. "
            "The restricted mean counts every learner, and an unsolved one as the common cap of "
            f"{findings.cap:,} {unit}."
        )
    if any(own.get("training.criterion_streak") for own in findings.settings.values()):
        note = note.replace("error-free epochs", "right answers or of error-free epochs")
    note += " A cascade's criterion is victory on its training cases." * bool(findings.cascades)
    note += " Time counts from birth, with every stage." * any(findings.stages.values())
    note += " A growing net's weights are the mean at the end." * bool(
        findings.growing or findings.cascades
    )
    if findings.summary["seeds"].min() < FEW_SEEDS:
        note += " So few seeds can miss a rare kind of learner, for which no interval allows."
    note += accuracy_note(findings)
    note += diverged_note(findings, "counts as unsolved, and its answers on the test as wrong")
    return [Table("conditions", "", note, findings.summary, rows)]
