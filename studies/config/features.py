"""Refuses a feature that a condition's task, trainer or remedy cannot go with.

Each of those lists such features in its `refuses`, by the names that `features_of` gives.
"""

from collections.abc import Mapping
from typing import Protocol

from slotlab.studies.config.settings import Table
from slotlab.studies.errors import refuse_any
from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.task import SequenceTask, Task


class Part(Protocol):
    @property
    def description(self) -> str: ...

    @property
    def refuses(self) -> Mapping[str, str]: ...


def features_of(task: Task, written: Table) -> dict[str, object]:
    """Each feature's name, with whether a condition that has these tables uses it.

    `task.memory_span` is one too, but only for a study that is about to run.
    """
    return {
        "a sequence task": isinstance(task, SequenceTask),
        "extra targets": isinstance(task, RowTask) and len(task.data.heads) > 1,
        **{f"[{key}]": written[key] for key in ("withhold", "suites", "relearning")},
        "analysis.track": written["analysis"].get("track"),
        "training.criterion_streak": written["training"].get("criterion_streak"),
        "growth.rule": written["growth"].get("rule", "none") != "none",
        "remedy": str(written["remedy"].get("kind", "none")).lower() != "none",
        "stages": task.blocks or written["curriculum"].get("stages"),
        "mixed stages": written["curriculum"].get("stages")
        and str(written["curriculum"].get("order")).lower() == "mixed",
    }


def refuse_features(features: Mapping[str, object], *parts: Part) -> None:
    for part in parts:
        reasons = part.refuses.items()
        refuse_any(part.description, {why: True for name, why in reasons if features.get(name)})
