"""What the tests of generalisation found, in plain words."""

from slotlab.reports.caveats import quoted
from slotlab.reports.findings import Findings
from slotlab.reports.tables.relearning import relearning
from slotlab.reports.tables.suites import size_by_strings, suite_summary
from slotlab.reports.tables.table import decimal, estimate, percent, points, records
from slotlab.reports.tables.verdicts import verdicts

MOST_SPOKEN = 4


def generalisation_lead(findings: Findings) -> list[str]:
    paragraphs = (_verdicts(findings), _memorised(findings), _sizes(findings), _savings(findings))
    return list(filter(None, paragraphs))


def _verdicts(findings: Findings) -> str:
    rows = [row for table in verdicts(findings) for row in records(table.data)]
    if not rows:
        return ""
    ranked = sorted(rows, key=lambda row: -row["unbounded_not_refuted"])
    spoken = ranked if len(rows) <= MOST_SPOKEN else [ranked[0], ranked[-1]]
    counts = [
        f"{row['unbounded_count']:,} of {row['learners']:,} in {quoted(row['condition'])}, or "
        + estimate(row, "unbounded_not_refuted", percent).spoken
        for row in spoken
    ]
    listed = "; ".join(counts) if spoken is ranked else f"from {counts[0]}, down to {counts[1]}"
    return f"With loops of any length, a search failed to refute {listed}. That is no proof."


def _memorised(findings: Findings) -> str:
    sentences = []
    for name, settings in findings.suites.declared.items():
        if settings.get("withheld"):
            ends = suite_summary(findings, name).query("moment == 'end' and matched > 0")
            if total := ends["memorised_count"].sum():
                most = max(records(ends), key=lambda row: row["memorised"])
                share = estimate(most, "memorised", percent).spoken
                sentences.append(
                    f"{total:,} of {ends['matched'].sum():,} learners memorised: they passed the "
                    "seen patterns and failed matched withheld ones. The share was highest in "
                    f"{quoted(most['condition'])}, at {share} of {most['matched']:,}."
                )
            elif len(ends):
                sentences.append(
                    f"None of {ends['matched'].sum():,} learners both passed the seen patterns and "
                    "failed matched withheld ones."
                )
    return " ".join(sentences)


def _sizes(findings: Findings) -> str:
    rows = [row for table in size_by_strings(findings) for row in records(table.data)]
    slopes = "; ".join(
        f"{estimate(row, 'slope', decimal).spoken} in {quoted(row['condition'])}"
        for row in rows[:MOST_SPOKEN]
    )
    return slopes and f"Each doubling of the training strings added this many units: {slopes}."


def _savings(findings: Findings) -> str:
    sentences = []
    for table in relearning(findings):
        for test, own in table.data.groupby("test", sort=False):
            savings = "; ".join(
                f"{estimate(row, 'savings', points).spoken} for {row['learners']:,} learners in "
                + quoted(row["condition"])
                for row in records(own.dropna(subset="savings")[:MOST_SPOKEN])
            )
            found = f"savings against a fresh net were {savings}" if savings else "no net got there"
            sentences.append(f"On {quoted(str(test))}, {found}.")
    return " ".join(sentences)
