"""How many learners solved the task, and how soon."""

from collections.abc import Iterator

from slotlab.reports.caveats import (
    accuracy_note,
    all_or_range,
    diverged_note,
    fixation_warning,
    quoted,
)
from slotlab.reports.findings import MILESTONES, Findings
from slotlab.reports.section import Role, Section, Sentence
from slotlab.reports.sections.contrasts import standing
from slotlab.reports.sections.outcomes import CONDITIONS
from slotlab.reports.sections.outcomes.published import published
from slotlab.reports.tables.table import (
    Cell,
    Layout,
    Row,
    Table,
    condition_rows,
    count_cell,
    estimate,
    percent,
    records,
    time,
    whole,
)

FEW_SEEDS = 30  # with fewer, a kind that is one learner in ten is often missed
MOST_SPOKEN = 6  # conditions


def conditions(findings: Findings) -> list[Table]:
    if findings.untimed:
        return conditions(findings.timed) if findings.timed else []
    shown, unit = time(findings.cap, "never" if findings.sequential else ""), findings.unit
    fixates = len(findings.fixation)
    accuracy = "Test accuracy" + (" on decisions" if fixates == len(findings.conditions) else "")
    layout: Layout = {
        "Weights": ("weights", whole),
        "Seeds": count_cell,
        "Met criterion": ("share_criterion", percent),
        f"Median {unit} to criterion": ("median_to_criterion", shown),
        "Solved": ("share_solved", percent),
        f"Median {unit} to solve": ("median_to_solved", shown),
        "Restricted mean to solve": ("restricted_mean_to_solved", shown),
        accuracy: ("test_accuracy", "{:.2%}".format),
        "Majority baseline": ("majority_accuracy", percent),
    }
    if fixates:
        layout["Fixation held"] = "fixation_accuracy", percent
    rows = condition_rows(findings.summary, layout)
    for row, name in zip(rows, findings.conditions, strict=True):
        if name in findings.in_turn:  # a stream has a set length, whatever the cap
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
    if any(settings.get("training.criterion_streak") for settings in findings.settings.values()):
        note = note.replace("error-free epochs", "right answers or of error-free epochs")
    if findings.cascades:
        note += " A cascade's criterion is victory on its training cases."
    if any(findings.stages.values()):
        note += " Time counts from birth, with every stage."
    if findings.growing or findings.cascades:
        note += " A growing net's weights are the mean at the end."
    if findings.summary["seeds"].min() < FEW_SEEDS:
        note += " So few seeds can miss a rare kind of learner, for which no interval allows."
    note += accuracy_note(findings)
    note += diverged_note(findings, "counts as unsolved, and its answers on the test as wrong")
    return [Table("conditions", "", note, findings.summary, rows)]


def sentences(findings: Findings) -> Iterator[Sentence]:
    if findings.sequential:  # the headline is then what was kept
        yield Sentence(Role.CAVEAT, diverged_note(findings, "counts as wrong from then on").strip())
        return
    met, solved = map(findings.count_within_cap, MILESTONES)
    learners, cap = len(findings.results), f"{findings.cap:,} {findings.unit}"
    who = "Every learner" if solved == learners else f"{solved:,} of {learners:,} learners"
    kinds = {settings["task.kind"] for settings in findings.settings.values()}
    if not solved:
        lead = (
            f"No learner solved the task within {cap}; {met:,} of {learners:,} met the criterion."
        )
    elif len(kinds) > 1 or published(findings):
        lead = f"{who} solved the task within {cap}."
    else:
        lead = f"{standing(findings) or _quickest(findings)} {who} solved it within {cap}."
    lead = f"{_decisions(findings)} {lead}".lstrip() + fixation_warning(findings)
    brief = f"{solved:,} of {learners:,} learners solved the task within {cap}."
    yield Sentence(Role.HEADLINE, lead, brief)
    yield from (Sentence(Role.CAVEAT, text) for text in _caveats(findings))


def _caveats(findings: Findings) -> Iterator[str]:
    reached = findings.results.dropna(subset="epochs_to_criterion")
    if early := (reached["epochs_to_solved"] > reached["epochs_to_criterion"]).fillna(True).sum():
        yield (
            f"Of those that met the usual criterion, {early:,} in {len(reached):,} could not yet "
            "pass a fresh probe when they did."
        )
    if stuck := findings.results["epochs_to_final_stage"].isna().sum():
        yield f"{stuck:,} never got through their curriculum, and count as unsolved."
    yield diverged_note(findings, "counts as unsolved").strip()


def _decisions(findings: Findings) -> str:
    """A sentence on NeuroGym accuracy, which is the result as noise keeps most tasks unsolved."""
    rows = [row for row in records(findings.summary) if row["condition"] in findings.fixation]

    def state(row: Row) -> str:
        baseline = f"majority baseline {percent(row['majority_accuracy'])}"
        cell = estimate(row, "test_accuracy", percent).noting(baseline)
        return f"{cell.spoken} in {quoted(row['condition'])}"

    listed = all_or_range(rows, "test_accuracy", MOST_SPOKEN, state)
    return f"Test accuracy on the decisions {listed}." if rows else ""


def _quickest(findings: Findings) -> str:
    best = min(records(findings.summary), key=lambda row: row["restricted_mean_to_solved"])
    mean = estimate(best, "restricted_mean_to_solved", time(findings.cap))
    overlapping = findings.summary["restricted_mean_to_solved_low"].le(
        best["restricted_mean_to_solved_high"]
    )
    details = [f"95% interval {mean.aside}"] if mean.aside else []
    if overlapping.sum() > 1:
        details.append(f"it overlaps {overlapping.sum() - 1} of the others")
    if best["share_solved"] < 1:
        details.append("unsolved learners count as the cap")
    aside = f" ({'; '.join(details)})" if details else ""
    lead = "had the lowest mean," if len(findings.conditions) > 1 else "took a mean of"
    return (
        f"To solve the task, {quoted(best['condition'])} {lead} {mean.text} {findings.unit}{aside}."
    )


SECTION = Section(CONDITIONS, tables=[conditions], timed_sentences=sentences)
