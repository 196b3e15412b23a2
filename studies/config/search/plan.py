"""The `[search]` table of a study, checked against its conditions."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from slotlab.studies.config.applying import LEADS, applied
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.overrides import Key
from slotlab.studies.config.row_checks import check_rows_are_learnable, idle_settings
from slotlab.studies.config.row_defaults import size_default_nets
from slotlab.studies.config.search.ranges import Range, read_ranges
from slotlab.studies.config.search.scores import SCORES, leak_in
from slotlab.studies.config.settings import Table, parsed, within
from slotlab.studies.config.tables.schedule import schedulable_settings
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.errors import StudyError, unknown

SCHEDULERS_THAT_TAKE = {
    "first_epochs": ("asha", "pbt"),
    "reduction": ("asha",),
    "batch": ("none", "asha"),
}


class SearchTable(BaseModel, frozen=True):
    trials: int = Field(
        24, ge=1, le=10_000, description="the budget: settings tried for each condition"
    )
    seeds: int = Field(32, ge=1, le=1024, description="learners in each trial")
    searcher: Literal["random", "optuna"] = Field("random", description="random or optuna")
    scheduler: Literal["none", "asha", "pbt"] = Field("none", description="none, asha or pbt")
    score: str = Field("solved", description="what a trial is judged by")
    max_epochs: int = Field(0, ge=0, description="the cap of a trial; 0 is its condition's")
    first_epochs: int = Field(
        0, ge=0, description="ASHA's first rung, or PBT's interval; 0 suits it to the cap"
    )
    reduction: int = Field(3, ge=2, le=16, description="ASHA keeps one trial in so many at a rung")
    batch: int = Field(0, ge=0, description="trials begun together; 0 is all, or 8 under Optuna")
    seed: int = Field(0, ge=0, lt=2**32, description="of the searcher's own draws")
    ranges: dict[str, Any] = Field({}, description="by setting, the values to try")
    conditions: dict[str, list[str]] = Field(
        {}, description="by condition, the ranges that it takes"
    )


@dataclass(frozen=True)
class Space:
    """What is searched for one condition."""

    base: Condition
    tables: Table  # as written
    folder: Path
    ranges: dict[Key, Range]

    def used(self, changes: Mapping[Key, Any]) -> list[Key]:
        """The keys of the changes that have an effect, given the other changes."""
        keys, idle = applied(self.tables, changes, self.folder)[1], {}
        if build_task(self.base.task).training_rows:
            with contextlib.suppress(StudyError):  # the trial itself then fails, with the cause
                idle = idle_settings(self.condition(changes))
        return [key for key in keys if ".".join(key[:2]) not in idle]

    def condition(self, changes: Mapping[Key, Any]) -> Condition:
        tables, _ = applied(self.tables, changes, self.folder)
        size_default_nets([tables], self.folder)  # for a trial that changes the model's kind
        changed = Condition.resolve(self.base.name, tables, self.folder, self.base.first_seed)
        check_rows_are_learnable(changed)
        return changed


@dataclass(frozen=True)
class Plan:
    settings: SearchTable
    spaces: dict[str, Space]

    @staticmethod
    def read(
        table: Table, arms: Sequence[tuple[Condition, Table, set[Key]]], folder: Path
    ) -> "Plan | None":
        """An arm is a condition, its tables as written, and the keys that it pins, unsearched."""
        settings = parsed(SearchTable, table, "search.")
        if not (ranges := read_ranges(settings.ranges)):
            raise StudyError("search.ranges is missing.")
        if (settings.searcher, settings.scheduler) == ("optuna", "pbt"):
            raise StudyError('PBT starts all its trials together, so its searcher is "random".')
        for key, schedulers in SCHEDULERS_THAT_TAKE.items():
            is_set = getattr(settings, key) != SearchTable.model_fields[key].default
            if is_set and settings.scheduler not in schedulers:
                raise StudyError(
                    f'search.{key} has no effect under the scheduler "{settings.scheduler}".'
                )
        names = [condition.name for condition, *_ in arms]
        if strays := [name for name in settings.conditions if name not in names]:
            raise unknown("condition in search.conditions:", strays[0], names)
        spaces, taken = {}, set[Key]()
        for condition, tables, pinned in arms:
            if (listed := settings.conditions.get(condition.name)) is not None:
                pinned = {key for key in ranges if ".".join(key) not in listed}
            free = {key: values for key, values in ranges.items() if key not in pinned}
            space = Space(condition, tables, folder, free)
            used = _tried(space)
            spaces[condition.name] = Space(condition, tables, folder, {k: free[k] for k in used})
            taken |= {*used, *pinned}
            _check(settings, spaces[condition.name])
        if strays := [".".join(key) for key in ranges if key not in taken]:
            raise StudyError(f"search.ranges has {strays[0]}, which no condition takes.")
        return Plan(settings, spaces) if any(space.ranges for space in spaces.values()) else None

    def record(self) -> Table:
        """The table for `study.toml`, in which every condition spells out all of its settings."""
        ranges = read_ranges(self.settings.ranges)
        return self.settings.model_dump() | {
            "ranges": {".".join(key): {each.kind: each.values} for key, each in ranges.items()},
            "conditions": {k: [*map(".".join, space.ranges)] for k, space in self.spaces.items()},
        }

    def cap(self, space: Space) -> int:
        return self.settings.max_epochs or int(space.base.training["max_epochs"])


def _tried(space: Space) -> list[Key]:
    """The keys that can apply. Each choice, and each end of a range, is resolved once."""
    options = {key: list(each.choices.values()) for key, each in space.ranges.items()}
    leads = [key for key in options if LEADS[key[0]] == key[1]]
    used = set[Key]()
    for chosen in itertools.product(*(options[key] for key in leads)):
        leading = dict(zip(leads, chosen, strict=True))
        # A value at one end, such as a patience of 0, may switch another setting off.
        ends = ({key: values[end] for key, values in options.items()} for end in (0, -1))
        for key in (keys := dict.fromkeys(k for end in ends for k in space.used(end | leading))):
            for value in [] if key in used else options[key]:
                with within(f"the search for '{space.base.name}'"):
                    space.condition(leading | {key: value})
        used |= set(keys)
    return [key for key in options if key in used]


def _check(settings: SearchTable, space: Space) -> None:
    if not space.ranges:
        return
    condition = space.base
    task, lead = build_task(condition.task), f"the search for '{condition.name}'"
    known = [name for name, score in SCORES.items() if score.suits(condition)]
    known += [f"suite/{name}" for name in condition.suites]
    if task.training_rows and "validation-loss" not in known:
        raise StudyError(f"{lead} needs validation rows to select on. Set task.validation.")
    if settings.score not in known:
        safe = [name for name in known if not leak_in(name, condition)]
        raise unknown(f"score in {lead}:", settings.score, safe)
    if leak := leak_in(settings.score, condition):
        raise StudyError(
            f'{lead} cannot select on search.score = "{settings.score}", since {leak}.'
        )
    if task.blocks and (settings.scheduler != "none" or settings.max_epochs):
        raise StudyError(f"{lead} cannot stop trials early, since its stream has a set length.")
    perturbed = {("training", key) for key in schedulable_settings(condition.training)}
    can_perturb = perturbed & space.ranges.keys() and not condition.training.get("schedule")
    if settings.scheduler == "pbt" and not can_perturb:
        raise StudyError(
            f"{lead} gives PBT nothing to change while a net learns. It needs a range for a number "
            "such as training.learning_rate, and no training.schedule."
        )
