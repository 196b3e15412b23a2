"""Phrases that several sections share: an estimate, who diverged, and what an accuracy counts."""

from collections.abc import Callable, Iterable, Mapping

from slotlab.reports.findings import Findings
from slotlab.reports.tables.table import Row, estimate, percent

MOST_LISTED = 8  # conditions

TOLERANCE = 0.1  # standard deviations, within which training counts a table's number as right


def quoted(name: str) -> str:
    return f"“{name}”" if " " in name else name


def stated(row: Row, key: str, show: Callable[[float], str] = percent) -> str:
    """As in "93% (90% to 95%) in gru"."""
    return f"{estimate(row, key, show).spoken} in {quoted(row['condition'])}"


def all_or_range(rows: list[Row], key: str, most: int, state: Callable[[Row], str]) -> str:
    """As in "was A; B" or, for more than `most` rows, "ran from A to Z"."""
    if len(rows) <= most:
        return f"was {'; '.join(map(state, rows))}"
    low, *_, high = sorted(rows, key=lambda row: row[key])
    return f"ran from {state(low)} to {state(high)}"


def counts_by_condition(findings: Findings, counts: Mapping[str, int]) -> str:
    """As in "4 of 8 in wild; 1 of 8 in slow"."""
    listed = [
        f"{count:,} of {len(findings.by_condition[name]):,} in {quoted(name)}"
        for name, count in counts.items()
    ]
    if rest := list(counts.values())[MOST_LISTED:]:
        listed[MOST_LISTED:] = [f"{sum(rest):,} in {len(rest):,} more"]
    return "; ".join(listed)


def diverged_note(findings: Findings, fate: str, among: Iterable[str] | None = None) -> str:
    """A sentence to add to a note or a caption, or nothing if no learner diverged."""
    names = findings.conditions if among is None else among
    counts = {name: findings.diverged[name] for name in names if findings.diverged[name]}
    if not counts:
        return ""
    listed = counts_by_condition(findings, counts)
    return f" {sum(counts.values()):,} diverged ({listed}). A diverged learner {fate}."


def accuracy_note(findings: Findings) -> str:
    """What accuracy means, where that is not the share of right responses. It may be empty."""
    sentences = []
    if "test_rmse" in findings.judged_by.values():
        sentences.append(
            f"In a regression, accuracy is the share of answers within {TOLERANCE:g} standard "
            "deviations of the target."
        )
    for settings in findings.settings.values():
        if settings["task.kind"] == "sine":
            sentences.append(
                f"On the sine, an answer within {settings['task.tolerance']:g} counts as right."
            )
    if findings.fixation:
        sentences.append(
            "On a NeuroGym task, accuracy, loss and the criterion count the decisions alone. "
            "Fixation is trained, and a probe must get it right."
        )
    return "".join(f" {text}" for text in dict.fromkeys(sentences)) + fixation_warning(findings)


def fixation_warning(findings: Findings) -> str:
    """A warning for NeuroGym runs from a release that did not score fixation apart, or nothing."""
    names = [
        quoted(name)
        for name in findings.conditions
        if findings.settings[name]["task.kind"] == "neurogym" and name not in findings.fixation
    ]
    if not names:
        return ""
    return (
        f" The accuracy of {', '.join(names[:MOST_LISTED])} counts every step, and most steps are "
        "fixation, since an earlier slotlab made the run. Run it again to score the decisions."
    )
