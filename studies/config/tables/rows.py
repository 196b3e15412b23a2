"""A task of rows takes some further settings of `[training]`, and not all the tables of a study."""

from slotlab.models.types import Layout
from slotlab.studies.config.settings import Table
from slotlab.studies.errors import StudyError, refuse_any
from slotlab.tasks.machine import Machine

MAX_EPOCHS = 200
ONE_HEAD = ("ewc", "lwf", "pseudo-rehearsal")


def check_rows(machine: Machine, cascade: bool, training: Table, written: Table) -> None:
    """`written` is the condition's own tables."""
    guessing = training.get("optimizer") == "random-search"
    if not (lesson := machine.lesson):
        if guessing:
            raise StudyError("random-search needs a task of rows, such as table.")
        return
    heads, remedy = len(lesson.data.heads), str(written["remedy"].get("kind", "none")).lower()
    problems = {
        f"takes no [{key}], which is for state machines": written[key]
        for key in ("withhold", "suites", "relearning")
    }
    problems |= {
        "has no stream for analysis.track to test": written["analysis"].get("track"),
        "has no run of right answers to count": training.get("criterion_streak"),
        f"with extra targets cannot use the remedy {remedy}": heads > 1 and remedy in ONE_HEAD,
        'cannot train a cascade on extra targets. Set task.extras = "none"': cascade and heads > 1,
        "gives a cascade its validation rows, so set task.validation instead of the model's": (
            cascade and written["model"].get("validation")
        ),
        "cannot use random-search with stages or a remedy": (
            guessing and (machine.blocks or written["curriculum"].get("stages") or remedy != "none")
        ),
    }
    refuse_any("a task of rows", problems)


def layout(machine: Machine) -> Layout | None:
    if not machine.lesson:
        return None
    data = machine.lesson.data
    kinds = tuple(len(head.classes) for head in data.heads for _ in range(head.outputs))
    return Layout(data.heads[0].outputs, kinds, data.extra_inputs)
