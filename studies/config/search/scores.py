"""What a trial is judged by: the mean of one number for each of its learners."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.studies.config.condition import Condition
from slotlab.studies.config.tables.task import build_task

Columns = dict[str, NDArray[np.float64]]  # of the results, with NaN for null


class Score(NamedTuple):
    column: str
    sign: int  # 1 if lower is better
    censored_at: str = ""  # the column that counts for a learner that never got there
    suits: Callable[[Condition], object] = lambda condition: True

    def values(self, rows: Columns, cap: int) -> NDArray[np.float64]:
        """One that never got there counts as the cap, even if it diverged long before."""
        if not self.censored_at:
            return rows[self.column]
        whole = rows[self.censored_at] * cap / rows["epochs"]
        return np.where(np.isnan(rows[self.column]), whole, rows[self.column])

    def interval(self, values: NDArray[np.float64], cap: int) -> tuple[float, float]:
        """The 95% interval of their mean, as a report gives it. A diverged learner leaves none."""
        from slotlab.reports import statistics  # scipy is slow to import

        if self.censored_at == "epochs":
            return statistics.restricted_mean(values, cap)[1:]
        return statistics.mean(values if np.isfinite(values).all() else [])[1:]


def _lesson(condition: Condition) -> Any:
    return build_task(condition.task).lesson


def _solvable(condition: Condition) -> bool:
    return not (_lesson(condition) or build_task(condition.task).predicts)


SCORES = {
    "solved": Score("epochs_to_solved", 1, "epochs", _solvable),
    "criterion": Score("epochs_to_criterion", 1, "epochs", _solvable),
    "loops": Score("loops_to_criterion", 1, "loops", lambda c: c.training.get("criterion_streak")),
    "test-loss": Score("test_loss", 1),
    "test-accuracy": Score("test_accuracy", -1),
    "validation-loss": Score(
        "validation_loss", 1, suits=lambda c: _lesson(c) and _lesson(c).counts[1]
    ),
    "divergence": Score("divergence", 1, suits=lambda c: build_task(c.task).predicts),
    "final-accuracy": Score(
        "final_accuracy", -1, suits=lambda c: c.curriculum or build_task(c.task).blocks
    ),
}


def leak_in(score: str, condition: Condition) -> str:
    """Why this score would select on what the study's own seeds are tested on, if it would."""
    machine, of_test = build_task(condition.task), score in ("test-loss", "test-accuracy")
    if machine.lesson and (of_test or score == "final-accuracy"):
        return 'it is taken on the test rows. Use "validation-loss"'
    instead = '"solved" or "criterion"' if _solvable(condition) else "another score"
    suite = condition.suites.get(score.removeprefix("suite/")) if "/" in score else None
    if suite and condition.withhold:
        return f"that suite has what [withhold] keeps from training. Use {instead}"
    tested = [machine, build_task(suite["task"])] if suite else [machine] if of_test else []
    if any(task.held_out is not None for task in tested):
        return f"the task is tested on held-out cases, the same for every seed. Use {instead}"
    return ""


def score_named(name: str) -> Score:
    return SCORES.get(name, Score(name, -1))
