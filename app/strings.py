"""Reads a string of symbols that a user has typed."""

from slotlab.studies.errors import StudyError
from slotlab.tasks.machine import Machine
from slotlab.tasks.task import SequenceTask, Task

LONGEST_STRING = 200_000


def answerable(task: Task, advice: str = "") -> Machine:
    """The task, if it can answer any string."""
    if not isinstance(task, Machine):
        raise StudyError(
            f"{task.description} has no rule with which to answer a string. {advice}".strip()
        )
    return task


def read_symbols(task: SequenceTask, text: str) -> list[int]:
    try:
        symbols = task.read(text)
    except ValueError as error:
        raise StudyError(str(error)) from None
    if len(symbols) > LONGEST_STRING:
        raise StudyError(f"there are {len(symbols):,} symbols; the limit is {LONGEST_STRING:,}.")
    return symbols
