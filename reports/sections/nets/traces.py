"""Each condition's median learner, step by step."""

from markupsafe import Markup

from slotlab.reports.figures.figure import Figure, drawn_conditions
from slotlab.reports.figures.slot_map import slot_map
from slotlab.reports.figures.traces import trace_figure
from slotlab.reports.findings import Findings
from slotlab.reports.section import Heading, Notes, Section, small_print

MOST_CONDITIONS = 8


def traces(findings: Findings) -> list[Figure]:
    """Each median learner's trace, and the map of its slots."""
    drawn, figures = drawn_conditions(findings)[:MOST_CONDITIONS], []
    slots, gates = (findings.table(name, drawn) for name in ("slots", "gates"))
    for name, trace in findings.split("traces", drawn).items():
        seed, file = trace["seed"].iloc[0], findings.slugs[name]
        lead = f"Seed {seed}, this condition's median learner, with its final weights."
        figures.append(trace_figure(name, file, trace.drop(columns="condition"), lead))
        figures += slot_map(name, seed, file, slots, gates)
    return figures


def notes(findings: Findings) -> Notes:
    text = Markup(
        "{} conditions are drawn. A complete run has every condition's trace in "
        "<code>traces.parquet</code>."
    ).format(MOST_CONDITIONS)
    return Notes(small_print(text if len(findings.conditions) > MOST_CONDITIONS else ""))


SECTION = Section(Heading("traces", "Inside the median learners"), figures=[traces], notes=notes)
