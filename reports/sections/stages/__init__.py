"""Curricula, growth and forgetting."""

from slotlab.reports.section import Heading

STAGES = Heading("stages", "Stages and growth")
RETENTION = Heading("retention", "Forgetting and transfer", stream_rank=2)
