"""How each condition fared."""

from slotlab.reports.section import Heading

CONDITIONS = Heading(
    "conditions",
    "Conditions",
    retitle=lambda f: "Time to know every task" if f.sequential and not f.untimed else "",
)
