"""The report's topics. Each module here defines one `SECTION`."""

import importlib

from slotlab.reports.findings import Findings
from slotlab.reports.section import Section

# In the order of the page.
MODULES = (
    "differences",
    "outcomes.metrics",
    "outcomes.solving",
    "outcomes.streaks",
    "outcomes.published",
    "outcomes.sizes",
    "contrasts",
    "sweep",
    "search",
    "nets.heads",
    "generalisation.verdicts",
    "generalisation.suites",
    "generalisation.training_size",
    "generalisation.audit",
    "generalisation.relearning",
    "stages.costs",
    "stages.growth",
    "stages.retention",
    "stages.task_curves",
    "stages.matrices",
    "stages.block_times",
    "nets.cascades",
    "nets.surfaces",
    "learning.context",
    "learning.plateaus",
    "learning.survival",
    "learning.curves",
    "learning.errors",
    "learning.loss_slices",
    "nets.roles",
    "nets.traces",
    "settings",
)
SECTIONS: list[Section] = [importlib.import_module(f"{__name__}.{m}").SECTION for m in MODULES]


def sections_for(findings: Findings) -> list[Section]:
    """The sections that apply, in the order of the page."""
    found = [section for section in SECTIONS if section.applies(findings)]
    return sorted(found, key=lambda s: s.heading.stream_rank) if findings.sequential else found
