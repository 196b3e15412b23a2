"""The stages that come before a study's own task. Each learner passes them at its own pace."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, count, group, named
from slotlab.tasks.sampler import Purpose, Sampler, Stream, hashed, stage_occasion, uniform
from slotlab.tasks.task import BY_PART, Task, sampler_of
from slotlab.training.targets import Targets
from slotlab.training.types import Rows

FINAL = "final"  # the stage of the study's own task

Order = Literal["given", "reversed", "shuffled", "mixed"]


class Stage(NamedTuple):
    name: str
    subtask: str
    task: Task
    epochs: int  # the run of good epochs that passes it
    accuracy: float  # that makes an epoch good; at 0 the stage has a fixed length


class Moves(NamedTuple):
    """The rows of the learners whose stage an epoch has changed."""

    passed: Rows
    entering: Rows  # a stage, for the first time
    beginning: Rows  # a sub-task, for the first time
    switching: Rows  # from one task to another


class Curriculum:
    """The stages of a condition. Each learner's place among them is in the group `curriculum`.

    The last stage is the study's own task, and never ends. For a task in blocks, the blocks are
    the stages.
    `tasks` are what a learner is scored on: the sub-tasks, or the parts of that stream.
    """

    def __init__(
        self,
        task: Task,
        stages: Sequence[Stage] = (),
        order: Order = "given",
        stream: str = "",
        earlier: Targets | None = None,
    ) -> None:
        """`stream` names the last stage's draws, so that a later task can have others.

        `earlier` has the targets of a curriculum that these learners have already been through.
        """
        known = earlier.tasks if earlier else ()
        self.targets = Targets.of(*known, task, *(stage.task for stage in stages))
        if targets := self.targets:
            task = targets.numbered(task)
            stages = [stage._replace(task=targets.numbered(stage.task)) for stage in stages]
        self.order, self.stages = order, [*stages[:: -1 if order == "reversed" else 1]]
        self.open = not stages or not task.blocks or task.blocks.order == "interleaved"
        self.stages += [Stage(FINAL, FINAL, task, 0, 0)] if self.open else []
        self.final = len(self.stages) - 1
        names, subtasks, _, epochs, accuracy = zip(*self.stages, strict=True)
        self.names, self._epochs, self._accuracy = map(np.array, (names, epochs, accuracy))
        occasions = [stage_occasion(stream if name == FINAL else name) for name in names]
        self._keys = np.array(occasions, np.uint64)

        if task.blocks and not (stages and self.open):
            tasks, self._number = task.blocks.parts, BY_PART
            self.last_task = list(tasks).index(task.blocks.sequence[-1])
        else:
            tasks = {stage.subtask: stage.task for stage in self.stages}
            self.last_task = self._number = list(tasks).index(FINAL)
        self.task = self.numbered(task)
        self.tasks = {name: part.numbered(k) for k, (name, part) in enumerate(tasks.items())}
        self.task_of = np.array([[*tasks, name].index(name) for name in subtasks])
        self.task_of[self.task_of == len(tasks)] = -1  # all of them, interleaved
        self.scored: bool = len(tasks) > 1 or task.blocks is not None

    @property
    def most_runs(self) -> int:
        """The most runs of one task that a learner can have, unless the stages are mixed."""
        runs = len(list(itertools.groupby(self.task_of)))
        return len(self.stages) if self.order == "shuffled" else runs

    def numbered[T: Task](self, task: T) -> T:
        """Another form of the study's own task, numbered for the same heads."""
        return task.numbered(self._number)

    @cached_property
    def openers(self) -> NDArray[np.bool_]:
        return np.asarray(np.all([stage.task.openers for stage in self.stages], axis=0))

    @cached_property
    def drawn(self) -> NDArray[np.bool_]:
        """The symbols that some stage shows."""
        return np.asarray(np.any([stage.task.drawn for stage in self.stages], axis=0))

    def sampler(self) -> Sampler:
        pairs = [(stage.task, k) for stage, k in zip(self.stages, self.task_of, strict=True)]
        numbered = {(task, k): self.task if k < 0 else task.numbered(k) for task, k in pairs}
        return sampler_of(*(numbered[pair] for pair in pairs))

    def begin(self, seeds: NDArray[np.int64], sampler: Sampler) -> Population:
        """The `curriculum` and `stream` arrays of newborn learners."""
        each = np.zeros((3, len(seeds), len(self.stages)), np.int64)
        place = dict(zip(("epochs", "good_epochs", "passed"), each, strict=True))
        arrays = named("curriculum", place | {"stage": np.full(len(seeds), -1)})
        arrays["curriculum/position"] = np.zeros(len(seeds), np.int64)  # the stages passed
        arrays |= {"stream/counter": np.zeros(len(seeds), np.uint64), "seed": seeds}
        arrays |= {"stream/state": np.zeros(len(seeds), np.uint32)}
        self._move(arrays, np.arange(count(arrays)), sampler)
        return arrays

    def advance(
        self, arrays: Population, rows: Rows, accuracy: NDArray[np.float64], sampler: Sampler
    ) -> Moves:
        """Counts an epoch for these learners, none of which is in its last stage."""
        stage = arrays["curriculum/stage"][rows]
        good = arrays["curriculum/good_epochs"]
        arrays["curriculum/epochs"][rows, stage] += 1
        good[rows, stage] = run = (good[rows, stage] + 1) * (accuracy >= self._accuracy[stage])
        passing = run >= self._epochs[stage]
        arrays["curriculum/passed"][rows, stage] = passing
        arrays["curriculum/position"][passed := rows[passing]] += 1
        moving = rows if self.order == "mixed" else passed
        changes = self._move(arrays, moving, sampler) if len(moving) else (moving,) * 3
        return Moves(passed, *changes)

    def leave(self, arrays: Population, rows: Rows, sampler: Sampler) -> Rows:
        """Passes these learners' stages now, and gives the rows that enter another stage."""
        arrays["curriculum/passed"][rows, arrays["curriculum/stage"][rows]] = 1
        arrays["curriculum/position"][rows] += 1
        return self._move(arrays, rows, sampler)[0]

    def _move(self, arrays: Population, rows: Rows, sampler: Sampler) -> tuple[Rows, Rows, Rows]:
        place, seeds = group(arrays, "curriculum"), arrays["seed"][rows]
        spent, waiting = place["epochs"][rows], 1 - place["passed"][rows]
        left, skip = waiting.sum(1) - self.open, np.zeros(len(rows))
        if self.order in ("shuffled", "mixed"):
            occasion = left if self.order == "shuffled" else spent.sum(1)
            skip = np.floor(uniform(seeds, Purpose.ORDER, occasion) * left)
        stage = (waiting.cumsum(1) > skip[:, None]).argmax(1)

        changed = stage != place["stage"][rows]
        rows, seeds, stage, spent = (array[changed] for array in (rows, seeds, stage, spent))
        before = spent[np.arange(len(rows)), stage]
        task = self.task_of[stage]
        switching = self.task_of[stage] != self.task_of[place["stage"][rows]]
        place["stage"][rows] = stage
        occasion = self._keys[stage] | before.astype(np.uint64)
        arrays["stream/counter"][rows] = hashed(seeds, Purpose.TRAIN, occasion)
        arrays["stream/state"][rows] = sampler.starts[stage]
        task_is_known = ((self.task_of == task[:, None]) & (spent > 0)).any(1)
        return rows[before == 0], rows[~task_is_known], rows[switching]


def stream_of(arrays: Population) -> Stream:
    """The learners' training streams. Drawing from them changes `arrays` in place."""
    return Stream(**group(arrays, "stream"), seed=arrays["seed"])
