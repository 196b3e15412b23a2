"""Refuses a feature that a condition's task, trainer or remedy cannot go with.

Each of those lists such features in its `refuses`, by the names that `features_of` gives.
"""

from collections.abc import Mapping
from typing import Protocol

from slotlab.studies.config.settings import Table, kind_of
from slotlab.studies.errors import StudyError
from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.task import SequenceTask, Task


class Part(Protocol):
    @property
    def description(self) -> str: ...

    @property
    def refuses(self) -> Mapping[str, str]: ...


def features_of(task: Task, written: Table) -> dict[str, object]:
    """Each feature's name, with whether a condition that has these tables uses it.

    Two more are judged later: "mixed stages" once the curriculum is resolved, and
    "task.memory_span" only for a study that is about to run.
    """
    return {
        "a sequence task": isinstance(task, SequenceTask),
        "extra targets": isinstance(task, RowTask) and len(task.data.heads) > 1,
        **{f"[{key}]": written[key] for key in ("withhold", "suites", "relearning")},
        "analysis.track": written["analysis"].get("track"),
        "training.criterion_streak": written["training"].get("criterion_streak"),
        "growth.rule": written["growth"].get("rule", "none") != "none",
        "remedy": kind_of(written["remedy"]) != "none",
        "stages": task.blocks or written["curriculum"].get("stages"),
    }


def refuse_features(features: Mapping[str, object], *parts: Part) -> None:
    for part in parts:
        for feature, reason in part.refuses.items():
            if features.get(feature):
                raise StudyError(f"{part.description} {reason}.")
