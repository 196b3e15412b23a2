"""The names by which a study file asks for a number: in a contrast, a search or `published`."""

from dataclasses import dataclass, replace
from typing import Literal

from slotlab.training.tables.results import RESULTS
from slotlab.training.tables.schema import Column, number, share, time

# What a condition must have for a number to exist. `studies/config/contrasts.py` checks each.
Need = Literal[
    "solvable", "stages", "turns", "tracking", "context trials", "tracked errors", "verify",
    "metric", "streak", "validation rows", "next words",
]  # fmt: skip


@dataclass(frozen=True)
class Measure:
    """One number for each learner, which a contrast can compare."""

    column: Column
    aside: str  # shown beside a contrast's name
    phrase: str  # of a time, "to solve it"; of anything else, "test accuracy was"
    needs: tuple[Need, ...] = ()
    table: str = "results"  # that it is read or computed from
    since: str = ""  # the column at which a time starts, if not at birth
    has_own_cap: bool = False  # such a time has a cap of its own
    is_yes_or_no: bool = False

    @property
    def is_time(self) -> bool:
        return self.column.kind == "censored time"

    @property
    def is_percentage(self) -> bool:
        return self.column.kind == "share" or self.column.unit == "fraction"


def _mean(name: str, aside: str, *needs: Need) -> Measure:
    column = RESULTS.column(name)
    return Measure(column, aside or column.title, f"{column.title} was", needs)


def _while_learning(name: str, title: str) -> Measure:
    needs: tuple[Need, ...] = "context trials", "tracked errors"
    return Measure(RESULTS.column(name), title, f"{title} while learning were", needs, "course")


def _not_refuted(domain: str, aside: str, where: str = "") -> Measure:
    column, phrase = share(domain, "1 with no witness"), f"the share not refuted{where} was"
    return Measure(column, aside, phrase, ("verify",), "verdicts", is_yes_or_no=True)


_SOLVED = Measure(RESULTS.column("epochs_to_solved"), "", "to solve it", ("solvable",))
_CRITERION = RESULTS.column("epochs_to_criterion")
_PLATEAU = time("plateau", "The length of its slowest rise in accuracy")
_LAST_TASK = time("epochs_to_learn", "In its last stage")

MEASURES = {
    "solved": _SOLVED,
    "criterion": Measure(_CRITERION, "criterion", "to meet the criterion", ("solvable",)),
    "last-stage": replace(
        _SOLVED, aside="last stage", phrase="in the last stage", since="epochs_to_final_stage"
    ),
    "plateau": Measure(_PLATEAU, "plateau", "to cross its plateau", ("tracking",), "course"),
    "ay-errors": _while_learning("ay_errors", "AY errors"),
    "bx-errors": _while_learning("bx_errors", "BX errors"),
    "final-accuracy": _mean("final_accuracy", "", "stages"),
    "backward-transfer": _mean("backward_transfer", "", "stages", "turns"),
    "forward-transfer": _mean("forward_transfer", "", "stages", "turns"),
    "forgetting": _mean("forgetting", "", "stages", "turns"),
    "savings": _mean("savings", "", "stages", "turns"),
    "last-task-agreement": _mean("last_task_agreement", "", "stages"),
    "last-task": Measure(
        _LAST_TASK, "last task", "to learn the last task", ("stages", "turns"), "visits"
    ),
    "not-refuted": _not_refuted("unbounded", "not refuted"),
    "not-refuted-trained": _not_refuted("trained", "not refuted, trained", " on trained strings"),
    "test-accuracy": _mean("test_accuracy", "test", "metric"),
    "train-accuracy": _mean("train_accuracy", "training", "metric"),
    "test-rmse": _mean("test_rmse", "", "metric"),
    "train-rmse": _mean("train_rmse", "", "metric"),
    "divergence": _mean("divergence", "", "metric"),
}


def measure_named(name: str) -> Measure:
    """One of `MEASURES`, or the measure of a `suite/...` or `relearning/...` column."""
    if name in MEASURES:
        return MEASURES[name]
    column, (_, test, *parts) = replace(RESULTS.column(name), name=name), name.split("/")
    if column.kind == "censored time":
        return Measure(column, test, f"to solve “{test}”", has_own_cap=True)
    what = "the share that memorised" if "memorised" in parts else f"accuracy on “{test}”"
    when = {"seen": ", seen steps,", "criterion": " at the criterion", "solved": " when solved"}
    phrase = what + "".join(when.get(part, "") for part in parts) + " was"
    return Measure(column, ", ".join([test, *parts]), phrase, is_yes_or_no="memorised" in parts)


# A search's scores, each with its column of the results. `suite/NAME` is a score too.
SEARCH_SCORES: dict[str, tuple[str, Need | None]] = {
    "solved": ("epochs_to_solved", "solvable"),
    "criterion": ("epochs_to_criterion", "solvable"),
    "loops": ("loops_to_criterion", "streak"),
    "test-loss": ("test_loss", None),
    "test-accuracy": ("test_accuracy", None),
    "validation-loss": ("validation_loss", "validation rows"),
    "divergence": ("divergence", "next words"),
    "final-accuracy": ("final_accuracy", "stages"),
}


def score_column(score: str) -> Column:
    return RESULTS.column(SEARCH_SCORES.get(score, (score,))[0])


# What a published figure can be set beside. `errors/TRIAL TYPE` is a quantity too.
QUANTITIES = {
    "solved": share("solved", "Learners that solved the task", title="solved"),
    "units": RESULTS.column("units"),
    "epochs": RESULTS.column("epochs"),
    "loops": number("loops", "To the criterion", "loops", title="outer loops"),
    "test-errors": share("test_errors", "On the final test", better="lower", title="test errors"),
    "test-accuracy": RESULTS.column("test_accuracy"),
    "test-rmse": RESULTS.column("test_rmse"),
    "divergence": RESULTS.column("divergence"),
    "sharing": number("sharing", "", title="correlation of the most related pairs, less the least"),
}
