"""The check that training never showed what was withheld."""

from slotlab.reports.findings import Findings
from slotlab.reports.section import Section
from slotlab.reports.sections.generalisation import TEST_SUITES
from slotlab.reports.sections.generalisation.suite_scores import suites_of
from slotlab.reports.tables.table import Cell, Table, row_name


def audit(findings: Findings) -> list[Table]:
    table = findings.table("audit")
    if table.empty:
        return []
    totals = table.groupby(["condition", "source"], sort=False)[["steps", "sightings"]].sum()
    rows = [
        {"Condition": row_name(str(name)), "Withheld": Cell(suites_of(findings).split(str(name)))}
        | {"Read": Cell(", ".join(sources["source"].replace("final", "the task")))}
        | {
            "Steps": Cell(f"{sources['steps'].sum():,}"),
            "Sightings": Cell(f"{sources['sightings'].sum():,}"),
        }
        for name, sources in totals.reset_index().groupby("condition", sort=False)
    ]
    note = (
        "Every symbol that any learner trained on, in every stage and from any rehearsal buffer, "
        "was read for what should have been withheld."
    )
    return [Table("audit", "Audit of what was withheld", note, totals.reset_index(), rows)]


SECTION = Section(TEST_SUITES, tables=[audit])
