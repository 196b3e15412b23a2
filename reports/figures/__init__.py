"""The report's figures. Each is a function from findings to as many figures as apply."""

from collections.abc import Callable

from slotlab.reports.figures.allocations import allocations
from slotlab.reports.figures.cascades import error_by_units, median_cascades
from slotlab.reports.figures.course import course, plateau_ends
from slotlab.reports.figures.effects import effects
from slotlab.reports.figures.errors import errors
from slotlab.reports.figures.figure import Figure
from slotlab.reports.figures.learning import learning
from slotlab.reports.figures.matrices import score_matrices, truth_tables
from slotlab.reports.figures.metrics import head_trees, loss_slices, metric_dots
from slotlab.reports.figures.retention import final_accuracy, stage_times
from slotlab.reports.figures.roles import roles
from slotlab.reports.figures.search import history, setting_effects
from slotlab.reports.figures.streams import error_curves, task_curves
from slotlab.reports.figures.suites import refutations, relearning_curves, suite_figures
from slotlab.reports.figures.survival import survival
from slotlab.reports.figures.sweep import sweep
from slotlab.reports.figures.traces import traces
from slotlab.reports.findings import Findings

# By the section of the page in which they stand.
FIGURES: dict[str, list[Callable[[Findings], list[Figure]]]] = {
    "conditions": [metric_dots],
    "heads": [head_trees],
    "contrasts": [effects, sweep],
    "search": [history, setting_effects],
    "verdicts": [refutations],
    "suites": [suite_figures],
    "relearning": [relearning_curves],
    "stages": [allocations],
    "retention": [
        final_accuracy,
        error_curves,
        task_curves,
        score_matrices,
        truth_tables,
        stage_times,
    ],
    "cascades": [error_by_units, median_cascades],
    "course": [course, plateau_ends],
    "learning": [survival, learning, errors, loss_slices],
    "slots": [roles],
    "traces": [traces],
}
