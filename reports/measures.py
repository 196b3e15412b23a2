"""What a contrast can compare: one number for each learner."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from slotlab.reports.course import mean_while_learning

if TYPE_CHECKING:
    from slotlab.reports.findings import Findings

# By seed. A learner that never got there, or that diverged and so has no value, is at infinity.
Values = Callable[["Findings", str], "pd.Series[float]"]


class Measure(NamedTuple):
    values: Values
    aside: str  # beside a contrast's name
    goal: str = ""  # of a time, which is then in epochs: "needed more epochs ..."
    subject: str = ""  # of any other measure, with its verb
    is_share: bool = True  # and so is written as a percentage
    is_yes_or_no: bool = False  # for each learner

    @property
    def is_time(self) -> bool:
        return bool(self.goal)


def _epochs(milestone: str, since: str = "") -> Values:
    def values(findings: "Findings", condition: str) -> "pd.Series[float]":
        own = findings.by_condition[condition].set_index("seed")
        epochs = own[f"epochs_to_{milestone}"] - (own[f"epochs_to_{since}"] if since else 0)
        return pd.Series(epochs.to_numpy(float, na_value=np.inf), own.index)

    return values


def _plateau(findings: "Findings", condition: str) -> "pd.Series[float]":
    own = findings.plateaus(condition)
    return (own["end"] - own["start"]).astype(float).where(own["ended"].astype(bool), np.inf)


def _while_learning(measure: str) -> Values:
    return lambda findings, condition: mean_while_learning(findings.course[condition], measure)


def times_to_learn(visits: pd.DataFrame) -> pd.DataFrame:
    """A stream's, by seed and position. A block that was never learnt, or reached, counts whole."""
    whole = visits.groupby("stage")["epochs"].transform("max")
    visits = visits.assign(time=visits["epochs_to_learn"].fillna(whole).astype(float))
    times = visits.pivot(index="seed", columns="position", values="time")
    return times.fillna(whole.groupby(visits["position"]).max())


def _last_task(findings: "Findings", condition: str) -> "pd.Series[float]":
    visits = findings.visits[condition]
    results = findings.by_condition[condition].set_index("seed")
    if condition in findings.streams and len(visits):
        times = times_to_learn(visits).iloc[:, -1]
        times = times if results["epochs_to_final_stage"].notna().any() else times + np.inf
    else:
        last = visits.groupby("seed").tail(1).set_index("seed")
        times = last["epochs_to_learn"].astype(float).where(last["stage"] == "final").fillna(np.inf)
    return times.mask(results["status"] == "diverged", np.inf)


ERRORS = ("test_rmse", "train_rmse", "divergence")  # every learner has one, unless it overflowed
# A diverged net's answers are wrong, so its accuracy counts. Its other figures mean nothing.
ACCURACIES = ("accuracy", "last_task_agreement")


def column_values(results: pd.DataFrame, name: str) -> "pd.Series[float]":
    """By seed, for the learners that have a value or that diverged."""
    results = results.set_index("seed")
    values, diverged = results[name].astype(float), results["status"] == "diverged"
    lower_is_better = name in (*ERRORS, "forgetting") or "memorised" in name.split("/")[2:]
    if name in ERRORS:
        lost = diverged | ~np.isfinite(values)
    elif name.startswith("suite/") and name.split("/")[2:][-1:] in (["criterion"], ["solved"]):
        return values.dropna()  # it asks only about those that got there
    elif name.endswith(ACCURACIES) or (name.startswith("suite/") and not lower_is_better):
        lost = diverged & values.isna()
    else:
        lost = diverged
    return values.mask(lost, np.inf if lower_is_better else -np.inf).dropna()


def _column(name: str) -> Values:
    return lambda findings, condition: column_values(findings.by_condition[condition], name)


def judged_by(results: pd.DataFrame, settings: dict[str, Any]) -> str:
    """The column that a condition goes by, if nothing solves its task: rows or a grammar."""
    filled = results.columns[results.notna().any()]
    if settings["task.kind"] == "grammar" or "divergence" in filled:
        return "divergence"
    if "baseline_rmse" in filled:
        return "test_rmse"
    return "test_accuracy" if "task.extras" in settings else ""


# Columns of the results, for a study with several tasks.
SCORES = {
    "final_accuracy": "final accuracy",
    "backward_transfer": "backward transfer",
    "forward_transfer": "forward transfer",
    "forgetting": "forgetting",
    "savings": "savings",
    "last_task_agreement": "last-task agreement",
}


def _not_refuted(domain: str) -> Values:
    def values(findings: "Findings", condition: str) -> "pd.Series[float]":
        table = findings.verdicts
        own = table[(table["condition"] == condition) & (table["domain"] == domain)]
        return own.set_index("seed")["witness"].isna().astype(float)

    return values


class Measures(dict[str, Measure]):
    """A study's suites and relearning tests add their own."""

    def __missing__(self, name: str) -> Measure:
        kind, test, *rest = name.split("/")
        if kind == "relearning":

            def times(findings: "Findings", condition: str) -> "pd.Series[float]":
                return findings.relearning[condition, test]["trained"] / findings.scale[condition]

            return Measure(times, test, f"to solve “{test}”")
        what = "the share that memorised" if "memorised" in rest else f"accuracy on “{test}”"
        when = {"seen": ", seen steps,", "criterion": " at the criterion", "solved": " when solved"}
        subject = what + "".join(when.get(part, "") for part in rest)
        aside, yes_or_no = ", ".join([test, *rest]), "memorised" in rest
        return Measure(_column(name), aside, "", f"{subject} was", is_yes_or_no=yes_or_no)


MEASURES = Measures(
    {
        "not-refuted": Measure(
            _not_refuted("unbounded"),
            "not refuted",
            "",
            "the share not refuted was",
            is_yes_or_no=True,
        ),
        "not-refuted-trained": Measure(
            _not_refuted("trained"),
            "not refuted, trained",
            "",
            "the share not refuted on trained strings was",
            is_yes_or_no=True,
        ),
        "solved": Measure(_epochs("solved"), "", "to solve it"),
        "criterion": Measure(_epochs("criterion"), "criterion", "to meet the criterion"),
        "last-stage": Measure(_epochs("solved", "final_stage"), "last stage", "in the last stage"),
        "last-task": Measure(_last_task, "last task", "to learn the last task"),
        "test-accuracy": Measure(_column("test_accuracy"), "test", "", "test accuracy was"),
        "train-accuracy": Measure(
            _column("train_accuracy"), "training", "", "training accuracy was"
        ),
        "test-rmse": Measure(_column("test_rmse"), "test RMSE", "", "test RMSE was", False),
        "train-rmse": Measure(
            _column("train_rmse"), "training RMSE", "", "training RMSE was", False
        ),
        "divergence": Measure(_column("divergence"), "divergence", "", "divergence was", False),
        "plateau": Measure(_plateau, "plateau", "to cross its plateau"),
        "ay-errors": Measure(
            _while_learning("ay_errors"), "AY errors", "", "AY errors while learning were"
        ),
        "bx-errors": Measure(
            _while_learning("bx_errors"), "BX errors", "", "BX errors while learning were"
        ),
        **{
            name.replace("_", "-"): Measure(_column(name), text, "", f"{text} was")
            for name, text in SCORES.items()
        },
    }
)
