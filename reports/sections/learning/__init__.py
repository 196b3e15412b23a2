"""How learning went, epoch by epoch."""

from slotlab.reports.section import Heading

DURING_LEARNING = Heading("course", "During learning")
LEARNING = Heading("learning", "Learning")
