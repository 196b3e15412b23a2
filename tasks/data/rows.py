"""A task whose steps are rows of data, which each seed draws from its own split.

In its `Sample`, a symbol is a row's number, the response is the main target's class, and the trial
type says which heads are taught.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.data.dataset import Dataset
from slotlab.tasks.data.splits import (
    TEACHING,
    TEST,
    TRAIN,
    VALIDATION,
    Split,
    Splits,
    Use,
    splits_of,
)
from slotlab.tasks.sampler import Sample, Sampler, Stream, uniforms
from slotlab.tasks.task import BY_PART, FIRST_PIECE, Blocks, EvaluationSet, Task, required

Seeds = NDArray[np.int64]
LONGEST_EPOCH = 100_000
TOLERANCE = 0.1  # of a numeric target's standard deviation, within which an answer is right
MOST_KEPT = 50_000_000  # numbers of rows, in the splits that a process remembers


@dataclass(frozen=True, eq=False, kw_only=True)
class RowTask(Task):
    """Rows are independent, so they count as one symbol, which always starts afresh."""

    description = "a task of rows"
    refuses = {  # noqa: RUF012
        **{
            feature: f"takes no {feature}, which is for state machines"
            for feature in ("[withhold]", "[suites]", "[relearning]")
        },
        "analysis.track": "has no stream for analysis.track to test",
        "training.criterion_streak": "has no run of right answers to count",
    }

    splits: Splits
    stage: int | None = None  # the one stage of `stage_by` whose rows it draws

    @staticmethod
    def of(dataset: Dataset, use: Use) -> "RowTask":
        splits = splits_of(dataset, use)
        data = splits.data
        classes, stages = data.heads[0].classes, max(1, len(data.stages))
        task = RowTask(
            inputs=data.inputs,
            responses=classes or ("value",),
            trial_types=classes or ("value",),
            epoch_steps=min(LONGEST_EPOCH, max(1, splits.counts[TRAIN] // stages)),
            outputs=sum(head.outputs for head in data.heads),
            openers=np.ones(1, bool),
            tolerance=0 if classes else TOLERANCE,
            splits=splits,
        )
        if not data.stages:
            return task
        parts = {name: replace(task, stage=k) for k, name in enumerate(data.stages)}
        steps = [task.epoch_steps * use.stage_epochs] * stages
        return replace(task, blocks=Blocks(parts, list(parts), steps, use.order))

    @classmethod
    def joint_sampler(cls, tasks: Sequence["RowTask"]) -> "RowSampler":
        return RowSampler(tasks)

    @property
    def data(self) -> Dataset:
        return self.splits.data

    @property
    def regression(self) -> bool:
        return not self.data.heads[0].classes

    @property
    def training_rows(self) -> int:
        return self.splits.counts[TRAIN]

    @property
    def validation_rows(self) -> int:
        return 0 if self.blocks else self.splits.counts[VALIDATION]  # blocks have a set length

    def check_substitute(self, other: Task) -> None:
        super().check_substitute(other)
        if required(RowTask, other).splits.splitting != self.splits.splitting:
            raise ValueError(
                "a stage may change only task.teach and task.sweep, and never the rows"
            )

    def evaluation_set(self, recurrent: bool) -> EvaluationSet:
        return EveryTestRow(RowSampler([self]))

    def has_same_stream(self, other: "RowTask") -> bool:
        use, others = self.splits.use, other.splits.use
        same_heads = len(self.data.heads) == 1 or use.teach == others.teach
        return same_heads and use.sweep == others.sweep

    def preview(self, seed: int) -> str:
        data, (train, validation, test) = self.data, self.splits.counts
        heads = (f"{h.name} ({', '.join(h.classes)})" if h.classes else h.name for h in data.heads)
        split = f"about {train:,} rows to train, {validation:,} to validate and {test:,} to test"
        lines = f"inputs: {len(data.inputs):,}", f"targets: {', '.join(heads)}", f"split: {split}"
        return "\n".join([*data.about, *lines])


class EveryTestRow(EvaluationSet):
    sampler: "RowSampler"

    def samples(self, seeds: Seeds, *_: Any, **__: Any) -> Iterator[Sample]:
        return self.sampler.every(seeds, TEST, FIRST_PIECE)


class RowSampler(Sampler):
    """A stream's state is its task's position in `tasks`. Under `sweep`, its counter is its row."""

    def __init__(self, tasks: Sequence[RowTask]) -> None:
        self.starts, self.splits = np.arange(len(tasks)), tasks[-1].splits
        every = (0, max(1, len(self.splits.data.stages)))
        ranges = [every if t.stage is None else (t.stage, t.stage + 1) for t in tasks]
        self._stages = np.array(ranges)
        self._teaching = np.array([TEACHING.index(t.splits.use.teach) for t in tasks], np.uint8)
        self._sweeps = np.array([task.splits.use.sweep for task in tasks])
        self._numbers = np.array([task.number for task in tasks])
        self._seeds = np.zeros(0, np.int64)

    def draw(self, stream: Stream, steps: int) -> Sample:
        first, last = self._bounds(stream.seed, stream.state, TRAIN)
        sweeping, begun = self._sweeps[stream.state], stream.counter.copy()
        places: Any = 0
        if not sweeping.all():
            places = uniforms(stream.counter, steps) * (last - first)
        if sweeping.any():
            turns = begun + np.arange(steps, dtype=np.uint64)[:, None]
            places = np.where(sweeping, turns % (last - first).astype(np.uint64), places)
            stream.counter[sweeping] = begun[sweeping] + np.uint64(steps)
        return self._sample(first + places.astype(np.int64), stream.state)

    def every(
        self, seeds: Seeds, part: int, at_once: int, most: int | None = None
    ) -> Iterator[Sample]:
        """Every row of a part of the split, once. A learner with fewer gets responses of -1."""
        state = np.full(len(seeds), len(self.starts) - 1)
        first, last = self._bounds(seeds, state, part)
        longest = min(int((last - first).max()), most or len(self.splits.data.x))
        for start in range(0, longest, at_once):
            yield self.first(seeds, state, part, min(at_once, longest - start), start)

    def first(
        self, seeds: Seeds, state: NDArray[Any], part: int, count: int, skip: int = 0
    ) -> Sample:
        """`count` rows of a part of the split, in order after `skip`, with every head asked for."""
        first, last = self._bounds(seeds, state, part)
        places = first + np.arange(skip, skip + count)[:, None]
        sample = self._sample(np.where(places < last, places, 0), state)
        sample.response[places >= last], sample.trial_type[:] = -1, 0
        return sample

    def _bounds(self, seeds: Seeds, state: NDArray[Any], part: int) -> NDArray[np.int64]:
        if not np.array_equal(seeds, self._seeds):
            splits = [split_of(self.splits, seed) for seed in seeds.tolist()]
            self._seeds, self._edges = seeds.copy(), np.stack([split.bounds for split in splits])
            self._rows = np.zeros((len(seeds), max(len(split.rows) for split in splits)), np.int32)
            for row, split in zip(self._rows, splits, strict=True):
                row[: len(split.rows)] = split.rows
        return np.take_along_axis(self._edges[:, part], self._stages[state], 1).T

    def _sample(self, places: NDArray[np.int64], state: NDArray[Any]) -> Sample:
        data, rows = self.splits.data, self._rows[np.arange(len(state)), places]
        response = data.y[rows, 0] if data.heads[0].classes else np.zeros(rows.shape)
        numbers, stages = self._numbers[state], 0 if data.stage is None else data.stage[rows]
        fields = self._teaching[state], np.where(numbers == BY_PART, stages, numbers)
        teaching, numbers = (np.broadcast_to(f, rows.shape).astype(np.uint8) for f in fields)
        return Sample(rows.astype(np.uint32), response.astype(np.int8), teaching, numbers)


def split_of(splits: Splits, seed: int) -> Split:
    kept = _remembered(*splits.splitting)
    if seed not in kept:
        if len(kept) * sum(splits.counts) > MOST_KEPT:
            del kept[next(iter(kept))]
        kept[seed] = splits.split(seed)
    return kept[seed]


@functools.lru_cache(maxsize=2)
def _remembered(*splitting: object) -> dict[int, Split]:
    return {}
