"""How many learners the verifier refuted, and with strings of what length."""

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note, quoted
from slotlab.reports.figures.charts import band_rows, share_axis, step_panels
from slotlab.reports.figures.figure import Figure, in_groups, log_ticks
from slotlab.reports.findings import Findings
from slotlab.reports.section import Heading, Role, Section, says
from slotlab.reports.statistics import spread
from slotlab.reports.tables.table import (
    Cell,
    Table,
    estimate,
    out_of,
    percent,
    records,
    row_name,
    shortened,
    whole,
)

DOMAINS = ("trained", "unbounded")
LONGEST_SHOWN = 24
POINTS = 120
MOST_SPOKEN = 4


def verdicts(findings: Findings) -> list[Table]:
    table, found = findings.verdicts, []
    for name, both in findings.split("verdicts").items():
        results = findings.by_condition[name]
        row = {"condition": name, "learners": both["seed"].nunique()}
        row |= {"solved": (results["status"] == "solved").sum()}
        for domain, searched in both.groupby("domain"):
            lengths = searched["length"].dropna().to_numpy(float)
            left = searched["witness"].isna().sum()
            row |= {f"{domain}_count": left} | spread(
                **{f"{domain}_not_refuted": statistics.proportion(left, len(searched))},
                **{f"{domain}_length": statistics.median(lengths, np.inf)},
            )
        witnesses = both.loc[both["domain"] == "unbounded", ["witness", "length"]].dropna()
        typical = witnesses.sort_values("length")["witness"].iloc[len(witnesses) // 2 :]
        found.append(row | {"witness": next(iter(typical), "")})
    data = pd.DataFrame(found)
    rows = [
        {"Condition": row_name(row["condition"]), "Solved": Cell(f"{row['solved']:,}")}
        | {
            f"Not refuted: {d}": out_of(row, f"{d}_not_refuted", row[f"{d}_count"], row["learners"])
            for d in DOMAINS
        }
        | {f"Median witness: {d}": estimate(row, f"{d}_length", whole) for d in DOMAINS}
        | {"One of that length": Cell(shortened(row["witness"], LONGEST_SHOWN))}
        for row in records(data)
    ]
    note = (
        f"Final weights. {reach(table)} A learner that is not refuted may still fail on a string "
        "that was not tried: this is a search, and no proof. “Trained” has only the strings that "
        "training could show, and “unbounded” has loops of any length and all that was withheld. "
        "A witness is the shortest failing string found, and its length is in symbols."
    )
    note += diverged_note(findings, "is searched like any other, and an answer of NaN is wrong")
    return [Table("verdicts", "The search for failures", note, data, rows)]


def reach(table: pd.DataFrame) -> str:
    """A sentence on how long the searched strings were."""
    standing = table[table["witness"].isna()]
    lengths = standing["exhaustive_to"] if len(standing) else table["exhaustive_to"].nlargest(1)
    exhaustive = " to ".join(map(str, sorted({lengths.min(), lengths.max()})))
    return (
        f"The search tried every legal string of up to {exhaustive} symbols, a beam to "
        f"{table['searched_to'].min():,}, and loops repeated to {table['pumped_to'].min():,}."
    )


@in_groups
def refutations(findings: Findings, conditions: list[str]) -> Figure | None:
    table = findings.verdicts[findings.verdicts["condition"].isin(conditions)]
    if table.empty:
        return None
    end = max(table[key].max() for key in ("pumped_to", "searched_to", "exhaustive_to"))
    end = max(end, table["length"].fillna(2).max())
    at, frames = np.unique(np.geomspace(1, end, POINTS).round()), []
    for (condition, domain), rows in table.groupby(["condition", "domain"], sort=False):
        lengths = rows["length"].to_numpy(float, na_value=np.inf)
        value, high, low = (1 - edge for edge in statistics.kaplan_meier(lengths, end, at))
        frames.append(band_rows(at, (value, low, high), condition=condition, domain=domain))
    x = alt.X("time:Q", title="Symbols").scale(type="log", nice=False)
    x = x.axis(values=log_ticks(1, end), format=",")
    titles = {domain: f"The {domain} domain" for domain in DOMAINS}
    names = list(table["condition"].unique())
    chart = step_panels("domain", titles, names, x, share_axis("Not refuted"))
    caption = f"The share of learners with no witness this short, with 95% bands. {reach(table)}"
    title = "Survival under the search"
    return Figure("refutations", title, caption, pd.concat(frames), chart)


def _sentence(findings: Findings) -> str:
    rows = records(verdicts(findings)[0].data)
    ranked = sorted(rows, key=lambda row: -row["unbounded_not_refuted"])
    spoken = ranked if len(rows) <= MOST_SPOKEN else [ranked[0], ranked[-1]]
    counts = [
        f"{row['unbounded_count']:,} of {row['learners']:,} in {quoted(row['condition'])}, or "
        + estimate(row, "unbounded_not_refuted", percent).spoken
        for row in spoken
    ]
    listed = "; ".join(counts) if spoken is ranked else f"from {counts[0]}, down to {counts[1]}"
    return f"With loops of any length, a search failed to refute {listed}. That is no proof."


SECTION = Section(
    Heading("verdicts", "Was the rule learnt?"),
    lambda findings: len(findings.verdicts),
    tables=[verdicts],
    figures=[refutations],
    timed_sentences=says(Role.TEST, _sentence),
)
