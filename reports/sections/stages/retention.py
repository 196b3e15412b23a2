"""What each condition kept of its tasks, beside what it was given."""

import functools
from collections.abc import Iterator

import altair as alt
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import accuracy_note, all_or_range, diverged_note, stated
from slotlab.reports.figures.figure import COLOURS, MOST_DRAWN, Figure, canvas, condition_axis
from slotlab.reports.findings import Findings, once
from slotlab.reports.measures import bounds, column_values
from slotlab.reports.section import Role, Section, Sentence
from slotlab.reports.sections.stages import RETENTION
from slotlab.reports.statistics import spread
from slotlab.reports.tables.table import (
    Cell,
    Layout,
    Table,
    condition_rows,
    count_cell,
    percent,
    points,
    records,
    whole,
)
from slotlab.training.tables.results import STAGE_SCORES

CUES = {"scalar": "a code", "one-hot": "a one-hot cue", "once": "one cue a block", "none": "no cue"}
TRANSFER = {score.name: score.heading for score in STAGE_SCORES if score.kind != "share"}
TRANSFER_COLUMNS = [key + end for key in TRANSFER for end in ("", "_low", "_high")]
FEWEST_CONDITIONS = 4  # for a figure
MOST_SPOKEN = 3
NEARLY_ALL = 0.95


@once
def retention_summary(findings: Findings) -> pd.DataFrame:
    """A row for each condition that was scored on several tasks."""
    rows = []
    for name in findings.scored:
        results = findings.by_condition[name]
        about = {"condition": name, **results[["told", "stored_cases"]].iloc[0].to_dict()}
        about["weights"] = results["weights"].mean()
        about["in_turn"] = bool(findings.stages[name]) or name in findings.in_turn
        about["diverged"] = findings.diverged[name]
        means = {
            score.name: statistics.mean(column_values(results, score.name), bounds(score))
            for score in STAGE_SCORES
        }
        all_right = statistics.share(1 - results["final_accuracy"].to_numpy(), 0)
        rows.append(about | spread(**means, all_right=all_right))
    return pd.DataFrame(rows)


def retention(findings: Findings) -> list[Table]:
    data = retention_summary(findings)
    cues = {name: CUES.get(findings.settings[name].get("task.cue", "")) for name in findings.scored}
    shared = len(set(cues.values())) == 1
    layout: Layout = {
        "Is told": lambda row: Cell(row["told"], "" if shared else cues[row["condition"]] or ""),
        "Stored cases": ("stored_cases", whole),
        "Weights": lambda row: count_cell(row, "weights"),
        "Final accuracy": ("final_accuracy", percent),
        "All right": ("all_right", percent),
        "Last-task agreement": ("last_task_agreement", percent),
    }
    rows = condition_rows(data, layout)
    note = (
        "Means over learners, with 95% intervals. Final accuracy is the mean score over the tasks "
        "at the end, and “all right” is the share of learners with no error on any. A diverged "
        "net's answers are wrong. Agreement is the share of final answers, on every task, that "
        "follow the last task's rule; where tasks overlap, a perfect learner has some too."
    )
    if shared and (cue := cues[findings.scored[0]]):
        note += f" Every net's input has {cue} for the operator."
    note += accuracy_note(findings)
    return [Table("retention", "", note, data.drop(columns=TRANSFER_COLUMNS), rows)]


def transfer(findings: Findings) -> list[Table]:
    data = retention_summary(findings)[["condition", "diverged", *TRANSFER_COLUMNS]]
    data = data[data[list(TRANSFER)].notna().any(axis=1) | (data["diverged"] > 0)]
    shown = {key: heading for key, heading in TRANSFER.items() if data[key].notna().any()}
    rows = condition_rows(data, {heading: (key, points) for key, heading in shown.items()})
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


def final_accuracy(findings: Findings) -> list[Figure]:
    if not findings.sequential or len(findings.conditions) < FEWEST_CONDITIONS:
        return []
    ends = ["final_accuracy", "final_accuracy_low", "final_accuracy_high"]
    data = retention_summary(findings)[["condition", "told", "stored_cases", *ends]].head(
        MOST_DRAWN
    )
    stored = data["stored_cases"].map(lambda n: f"; stores {n:,} cases" if n else "")
    data = data.assign(given="told " + data["told"] + stored)
    x = alt.X("final_accuracy:Q", title="Final accuracy").scale(zero=False, padding=8)
    rows = canvas(320, alt.Step(18)).encode(
        y=condition_axis(list(data["condition"])).axis(
            grid=True, ticks=False, domain=False, labelPadding=6
        )
    )
    chart = (
        rows.mark_rule(color=COLOURS[0], strokeWidth=2).encode(x=f"{ends[1]}:Q", x2=f"{ends[2]}:Q")
        + rows.mark_circle(color=COLOURS[0], size=60, opacity=1).encode(
            x=x.axis(format="%", tickCount=6),
            tooltip=["condition:N", alt.Tooltip("final_accuracy:Q", format=".1%")],
        )
        + rows.mark_text(align="left", color="#555").encode(x=alt.value(330), text="given:N")
    )
    caption = (
        "The mean over all tasks at the end, with its 95% interval, and what the arm was given."
    )
    caption += diverged_note(findings, "counts as wrong")
    return [Figure("final-accuracy", "Final accuracy", caption, data, chart)]


def sentences(findings: Findings) -> Iterator[Sentence]:
    if findings.sequential and findings.untimed:  # a regression leads with its RMSE
        role = Role.RESULT if "test_rmse" in findings.judged_by.values() else Role.HEADLINE
        yield Sentence(role, retention_lead(findings) + accuracy_note(findings))


def timed_sentences(findings: Findings) -> list[Sentence]:
    return [Sentence(Role.HEADLINE, retention_lead(findings))] if findings.sequential else []


def retention_lead(findings: Findings) -> str:
    rows = records(retention_summary(findings))
    blocked = [row for row in rows if row["in_turn"] and row["last_task_agreement"] >= 0]
    state = functools.partial(stated, key="final_accuracy")
    accuracy = all_or_range(rows, "final_accuracy", MOST_SPOKEN, state)
    lead = f"Final accuracy over all the tasks {accuracy}."
    if not blocked:
        return lead
    if len(blocked) <= MOST_SPOKEN:
        shares = "; ".join(stated(row, "last_task_agreement") for row in blocked)
        return f"{lead} The share of final answers that followed the last task's rule was {shares}."
    nearly_all = sum(row["last_task_agreement"] >= NEARLY_ALL for row in blocked)
    unlearnt = sum(
        _last_score(findings, row["condition"]) < NEARLY_ALL
        for row in blocked
        if row["last_task_agreement"] < NEARLY_ALL
    )
    lead += (
        f" In {nearly_all} of the {len(blocked)} conditions that met their tasks in turn, "
        f"{NEARLY_ALL:.0%} or more of the final answers followed the last task's rule."
    )
    if unlearnt:
        lead += f" In {unlearnt} of the rest, the last task itself scored below {NEARLY_ALL:.0%}."
    return lead


def _last_score(findings: Findings, condition: str) -> float:
    last = findings.visits[condition].groupby("seed").tail(1)[["seed", "position", "task"]]
    return float(findings.table("scores", [condition]).merge(last)["score"].mean())


SECTION = Section(
    RETENTION,
    lambda f: f.scored,
    [retention, transfer],
    [final_accuracy],
    sentences,
    timed_sentences,
)
