"""What is inside the trained nets."""

from slotlab.reports.section import Heading

WIRING = Heading("cascades", "Cascades and decision surfaces")
