"""How many learners the search refuted."""

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note
from slotlab.reports.findings import Findings
from slotlab.reports.statistics import spread
from slotlab.reports.tables.table import Cell, Table, estimate, out_of, records, row_name

DOMAINS = ("trained", "unbounded")
LONGEST_SHOWN = 24


def verdicts(findings: Findings) -> list[Table]:
    table, found = findings.verdicts, []
    if table.empty:
        return []
    for name, both in table.groupby("condition", sort=False):
        results = findings.by_condition[str(name)]
        row = {"condition": name, "learners": both["seed"].nunique()}
        row |= {"solved": (results["status"] == "solved").sum()}
        for domain, own in both.groupby("domain"):
            lengths, left = own["length"].dropna().to_numpy(float), own["witness"].isna().sum()
            row |= {f"{domain}_count": left} | spread(
                **{f"{domain}_not_refuted": statistics.proportion(left, len(own))},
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
        | {f"Median witness: {d}": estimate(row, f"{d}_length", "{:,.0f}".format) for d in DOMAINS}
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
    standing = table[table["witness"].isna()]
    lengths = standing["exhaustive_to"] if len(standing) else table["exhaustive_to"].nlargest(1)
    exhaustive = " to ".join(map(str, sorted({lengths.min(), lengths.max()})))
    return (
        f"The search tried every legal string of up to {exhaustive} symbols, a beam to "
        f"{table['searched_to'].min():,}, and loops repeated to {table['pumped_to'].min():,}."
    )


def shortened(witness: str, most: int) -> str:
    return witness if len(witness) <= most else f"{witness[: most // 2]} … {witness[-most // 2 :]}"
