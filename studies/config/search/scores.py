"""The scores of a search. A trial's score is the mean of one column of its learners' results."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.studies.config.condition import Condition
from slotlab.studies.config.contrasts import MEETS
from slotlab.studies.config.tables.task import build_task
from slotlab.training.tables import RESULTS
from slotlab.training.tables.measures import SEARCH_SCORES, Need

Columns = dict[str, NDArray[np.float64]]  # of the results, with NaN for null


class Score(NamedTuple):
    column: str
    sign: int  # 1 if lower is better
    censored_at: str  # the column that counts for a learner that never got there
    need: Need | None

    def suits(self, condition: Condition) -> bool:
        return self.need is None or bool(MEETS[self.need](condition))

    def values(self, rows: Columns, cap: int) -> NDArray[np.float64]:
        """Each learner's value. One that never got there counts as the cap, even if it diverged."""
        if not self.censored_at:
            return rows[self.column]
        whole = rows[self.censored_at] * cap / rows["epochs"]
        return np.where(np.isnan(rows[self.column]), whole, rows[self.column])

    def interval(self, values: NDArray[np.float64], cap: int) -> tuple[float, float]:
        """The 95% interval of the mean, as a report gives it. NaN if a value is not finite."""
        from slotlab.reports import statistics  # scipy is slow to import

        if self.censored_at == "epochs":
            return statistics.restricted_mean(values, cap)[1:]
        return statistics.mean(values if np.isfinite(values).all() else [])[1:]


def score_named(name: str) -> Score:
    column_name, need = SEARCH_SCORES.get(name, (name, None))
    column = RESULTS.column(column_name)
    return Score(column_name, 1 if column.better == "lower" else -1, column.censored_at, need)


SCORES = {name: score_named(name) for name in SEARCH_SCORES}


def leak_in(score: str, condition: Condition) -> str:
    """Why this score would select on what the study's own seeds are tested on, if it would."""
    task, of_test = build_task(condition.task), score in ("test-loss", "test-accuracy")
    if task.training_rows and (of_test or score == "final-accuracy"):
        return 'it is taken on the test rows. Use "validation-loss"'
    instead = '"solved" or "criterion"' if MEETS["solvable"](condition) else "another score"
    suite = condition.suites.get(score.removeprefix("suite/")) if "/" in score else None
    if suite and condition.withhold:
        return f"that suite has what [withhold] keeps from training. Use {instead}"
    tested = [task, build_task(suite["task"])] if suite else [task] if of_test else []
    if any(each.holds_out_cases for each in tested):
        return f"the task is tested on held-out cases, the same for every seed. Use {instead}"
    return ""
