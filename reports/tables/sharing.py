"""How far heads lean on the same hidden units."""

import pandas as pd

from slotlab.reports.caveats import diverged_note
from slotlab.reports.findings import Findings
from slotlab.reports.tables.table import Cell, Table, records, row_name


def sharing(findings: Findings) -> list[Table]:
    table = findings.table("sharing", findings.conditions)
    if table.empty or table["shared"].isna().all():
        return []
    pairs = table.dropna(subset="shared").groupby(["condition", "shared"])["correlation"]
    data = pd.DataFrame(pairs.describe()[["count", "mean", "25%", "75%"]]).reset_index()
    rows = [
        {"Condition": row_name(row["condition"]), "Variables shared": Cell(f"{row['shared']:.0f}")}
        | {"Pairs": Cell(f"{row['count']:,.0f}")}
        | {
            "Rank correlation": Cell(
                f"{row['mean']:z.3f}", f"{row['25%']:z.3f} to {row['75%']:z.3f}"
            )
        }
        for row in records(data)
    ]
    note = (
        "The rank correlation between two outputs' sensitivities to the hidden units, as a mean "
        f"over {table['nets'].min():,} nets and then over pairs. Small figures are quartiles."
    )
    note += diverged_note(findings, "has no sensitivities", data["condition"].unique())
    return [Table("sharing-by-variables", "Sharing against relatedness", note, data, rows)]


def sharing_lead(findings: Findings) -> str:
    return " ".join(
        f"In “{name}”, two outputs' sensitivities to the hidden units had a rank correlation of "
        + ", ".join(f"{row['mean']:z.2f} with {row['shared']:.0f}" for row in records(own))
        + " variables in common."
        for table in sharing(findings)
        for name, own in list(table.data.groupby("condition"))[:2]
    )
