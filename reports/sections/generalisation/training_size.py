"""How a growing net's size depends on the number of its training strings."""

from typing import Any

import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import diverged_note, stated
from slotlab.reports.findings import Findings
from slotlab.reports.section import Role, Section, says
from slotlab.reports.sections.generalisation import TEST_SUITES
from slotlab.reports.statistics import spread
from slotlab.reports.tables.table import Cell, Table, decimal, estimate, percent, records

FEWEST_SIZES = 3
MOST_SPOKEN = 4


def size_by_strings(findings: Findings) -> list[Table]:
    """Final size against training strings, for each growing net that was run at several sizes."""
    found: list[dict[str, Any]] = []
    for line, names in findings.lines("withhold.strings").items():
        if len(names) >= FEWEST_SIZES and names[0] in [*findings.growing, *findings.cascades]:
            strings = [findings.settings[name]["withhold.strings"] for name in names]
            units = [findings.by_condition[n].set_index("seed")["units"] for n in names]
            slope = statistics.mean_slope(
                strings, pd.concat(units, axis=1).dropna().to_numpy(float)
            )
            found.append(
                {"condition": line, "learners": sum(map(len, units))}
                | {"strings": ", ".join(f"{count:,}" for count in strings)}
                | {"units": ", ".join(f"{sizes.mean():.1f}" for sizes in units)}
                | {"capped": pd.concat(findings.by_condition[n] for n in names)["hit_cap"].mean()}
                | spread(slope=slope)
            )
    rows = [
        {"Condition": Cell(row["condition"]), "Learners": Cell(f"{row['learners']:,}")}
        | {"Strings": Cell(row["strings"]), "Mean final size at each": Cell(row["units"])}
        | {"Units for each doubling": estimate(row, "slope", decimal)}
        | {"Hit the cap": Cell(percent(row["capped"]))}
        for row in found
    ]
    note = "The mean over seeds of each seed's least-squares slope. A cap flattens it."
    note += diverged_note(findings, "counts with the size that it had by then")
    title = "Size against the number of training strings"
    return [Table("size-by-strings", title, note, pd.DataFrame(found), rows)] if found else []


def _sentence(findings: Findings) -> str:
    rows = [row for table in size_by_strings(findings) for row in records(table.data)]
    slopes = "; ".join(stated(row, "slope", decimal) for row in rows[:MOST_SPOKEN])
    return slopes and f"Each doubling of the training strings added this many units: {slopes}."


SECTION = Section(TEST_SUITES, tables=[size_by_strings], timed_sentences=says(Role.TEST, _sentence))
