"""The answer, in plain words."""

from collections.abc import Sequence

from slotlab.reports.caveats import accuracy_note, diverged_note, fixation_warning, quoted
from slotlab.reports.contrast_wording import contrast_sentence
from slotlab.reports.findings import MILESTONES, Findings, counted_seeds
from slotlab.reports.generalisation_wording import generalisation_lead
from slotlab.reports.retention_wording import retention_lead
from slotlab.reports.store.folder import Run
from slotlab.reports.tables.metrics import metric_lead
from slotlab.reports.tables.plateaus import plateaus
from slotlab.reports.tables.published import published
from slotlab.reports.tables.search import edge_warning
from slotlab.reports.tables.sharing import sharing_lead
from slotlab.reports.tables.streaks import streak_lead
from slotlab.reports.tables.table import (
    Cell,
    Row,
    estimate,
    percent,
    records,
    time,
)

MOST_SPOKEN = 6  # contrasts with no name; the rest are left to the table
MOST_NAMED = 16


def answer(findings: Findings) -> list[str]:
    """Paragraphs that say what happened, and no more than the intervals allow."""
    if findings.untimed:
        return _by_metrics(findings)
    summary, cap = findings.summary, f"{findings.cap:,} {findings.unit}"
    learners = summary["seeds"].sum()
    met, solved = (round((summary[f"share_{m}"] * summary["seeds"]).sum()) for m in MILESTONES)
    contrasts = [row for row in records(findings.contrasts) if solved or row["measure"] != "solved"]
    references = [row for table in published(findings) for row in table.rows][:MOST_NAMED]
    if findings.sequential:
        lead = retention_lead(findings)
    elif solved:
        who = "Every learner" if solved == learners else f"{solved:,} of {learners:,} learners"
        if len({own["task.kind"] for own in findings.settings.values()}) > 1 or references:
            lead = f"{who} solved the task within {cap}."
        else:
            lead = f"{_verdict(contrasts) or _quickest(findings)} {who} solved it within {cap}."
    else:
        lead = (
            f"No learner solved the task within {cap}; {met:,} of {learners:,} met the criterion."
        )

    lead = " ".join(filter(None, [_decisions(findings), lead])) + fixation_warning(findings)

    sentences = _contrasts(findings, contrasts)
    if not any(row["name"] for row in contrasts):
        sentences = [" ".join(sentences)]
    sentences += [
        " ".join(map(_plateau, records(t.data[:MOST_SPOKEN]))) for t in plateaus(findings)
    ]

    tests = list(filter(None, [streak_lead(findings), *generalisation_lead(findings)]))
    few = len(findings.cascades) <= MOST_SPOKEN
    grown = findings.cascades if few and not (references or tests) else []
    sentences.append(" ".join(_cascade(name, findings) for name in grown))

    results, notes = findings.results, []
    reached = results[results["epochs_to_criterion"].notna() & (not findings.sequential)]
    if early := int(
        (reached["epochs_to_solved"] > reached["epochs_to_criterion"]).fillna(True).sum()
    ):
        notes.append(
            f"Of those that met the usual criterion, {early:,} in {len(reached):,} could not yet "
            "pass a fresh probe when they did."
        )
    if stuck := int(results["epochs_to_final_stage"].isna().sum()) * (not findings.sequential):
        notes.append(f"{stuck:,} never got through their curriculum, and count as unsolved.")
    fate = "counts as wrong from then on" if findings.sequential else "counts as unsolved"
    notes += filter(None, [diverged_note(findings, fate).strip(), edge_warning(findings)])
    beside = " ".join(map(_beside, references))
    if tests and not findings.sequential:  # then the time to solve is not the question
        lead = f"{solved:,} of {learners:,} learners solved the task within {cap}."
        lead, sentences = tests[0], [*tests[1:], *sentences, lead]
    else:
        sentences += tests
    return [text for text in (lead, beside, *sentences, " ".join(notes)) if text]


def _by_metrics(findings: Findings) -> list[str]:
    """Any conditions that can be solved have their own answer, after that of the rest."""
    lead = [metric_lead(findings), sharing_lead(findings)]
    if findings.sequential:  # a regression leads with its RMSE
        place = 1 if "test_rmse" in findings.judged_by.values() else 0
        lead.insert(place, retention_lead(findings) + accuracy_note(findings))
    lead.append(
        " ".join(_beside(row) for table in published(findings) for row in table.rows[:MOST_SPOKEN])
    )
    contrasts = [row for row in records(findings.contrasts) if row["condition"] in findings.untimed]
    lead += _contrasts(findings, contrasts)
    rest = answer(findings.timed) if findings.timed else [edge_warning(findings)]
    return [text for text in (*lead, *rest) if text]


def _contrasts(findings: Findings, contrasts: list[Row]) -> list[str]:
    """The named ones, or else all if they are few. The rest are only counted."""
    named = [row for row in contrasts if row["name"]][:MOST_NAMED]
    spoken = named or (contrasts if len(contrasts) <= MOST_SPOKEN else [])
    sentences = [contrast_sentence(row, findings) for row in spoken]
    if len(spoken) < len(contrasts):
        clear = sum(row["clear"] for row in contrasts)
        sentences.append(f"{clear} of the {len(contrasts)} contrasts show a clear difference.")
    return sentences


def _decisions(findings: Findings) -> str:
    """Noise keeps most NeuroGym tasks from being solved, so their accuracy is the result."""
    rows = [row for row in records(findings.summary) if row["condition"] in findings.fixation]
    if not rows:
        return ""
    ranked, few = sorted(rows, key=lambda row: row["test_accuracy"]), len(rows) <= MOST_SPOKEN
    stated = [
        estimate(row, "test_accuracy", percent)
        .noting(f"majority baseline {percent(row['majority_accuracy'])}")
        .spoken
        + f" in {quoted(row['condition'])}"
        for row in (rows if few else [ranked[0], ranked[-1]])
    ]
    listed = f"was {'; '.join(stated)}" if few else f"ran from {stated[0]} to {stated[1]}"
    return f"Test accuracy on the decisions {listed}."


def partial(runs: Sequence[Run]) -> str:
    """Empty if every run is complete."""
    planned = sum(len(run.seeds) * len(run.settings) for run in runs)
    finished = sum(len(run.results) for run in runs)
    counted = sum(len(seeds) for run in runs for seeds in counted_seeds(run).values())
    text = (
        f"Partial results. Only {finished:,} of the {planned:,} learners have finished. Quick "
        "blocks of seeds finish first, so a condition counts only the seeds before its first "
        f"unfinished one: {counted:,} in all."
    )
    return text * (finished < planned)


def _verdict(contrasts: list[Row]) -> str:
    """If a few contrasts all have one reference, where that reference stands among the rest."""
    references = {(row["against"], row["measure"], row["relative_to"]) for row in contrasts}
    if len(contrasts) > MOST_SPOKEN or [own[1:] for own in references] != [("solved", "")]:
        return ""
    found: dict[str, list[str]] = {"sooner": [], "later": [], "not clearly sooner or later": []}
    for row in contrasts:
        side = "sooner" if row["ratio"] > 1 else "later"
        found[side if row["clear"] else "not clearly sooner or later"].append(
            quoted(row["condition"])
        )
    clauses = [f"{side} than {' and '.join(names)}" for side, names in found.items() if names]
    return f"{quoted(contrasts[0]['against'])} solved the task {', and '.join(clauses)}."


def _quickest(findings: Findings) -> str:
    best = min(records(findings.summary), key=lambda row: row["restricted_mean_to_solved"])
    mean = estimate(best, "restricted_mean_to_solved", time(findings.cap))
    overlapping = findings.summary["restricted_mean_to_solved_low"].le(
        best["restricted_mean_to_solved_high"]
    )
    details = [f"95% interval {mean.aside}"] * bool(mean.aside)
    details += [f"it overlaps {overlapping.sum() - 1} of the others"] * int(overlapping.sum() > 1)
    details += ["unsolved learners count as the cap"] * (best["share_solved"] < 1)
    aside = f" ({'; '.join(details)})" * bool(details)
    lead = "had the lowest mean," if len(findings.conditions) > 1 else "took a mean of"
    return (
        f"To solve the task, {quoted(best['condition'])} {lead} {mean.text} {findings.unit}{aside}."
    )


def _beside(row: dict[str, Cell]) -> str:
    name, ours = quoted(", ".join(filter(None, row["Condition"]))), row["Here"].text
    if "diverged" in row["Here"].aside:
        ours = row["Here"].spoken
    return f"{row['Quantity'].text} in {name}: {ours} (published: {row['Published'].text})."


def _cascade(name: str, findings: Findings) -> str:
    own = findings.by_condition[name]
    units, epochs, solved = own["units"], own["epochs"].mean(), (own["status"] == "solved").sum()
    return (
        f"In {quoted(name)}, {solved:,} of {len(own):,} solved it. The mean net had "
        f"{units.mean():.1f} hidden units (range {units.min()} to {units.max()}) and took "
        f"{epochs:,.0f} epochs."
    )


def _plateau(row: Row) -> str:
    share = estimate(row, "share", percent)
    interval = f" ({share.aside})" * bool(share.aside)
    return (
        f"In {quoted(row['condition'])}, the plateau was {share.text} of training{interval}, and "
        f"slots were assigned in {percent(row['assigned'])} of learners."
    )
