"""Draws rows for many learners at once, each from its own split.

In such a `Sample`, a symbol is a row's number, the response is the main target's class, and the
trial type says which heads are taught.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.data.splits import TEACHING, TRAIN, Split, Splits
from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Sample, Stream, uniforms

Seeds = NDArray[np.int64]
MOST_KEPT = 50_000_000  # numbers of rows, in the splits that a process remembers


class RowSampler:
    """A stream's state is its machine's number. Under `sweep`, its counter is its place."""

    def __init__(self, *machines: Machine) -> None:
        self.machines, self.starts = machines, np.arange(len(machines))
        lessons: Any = [machine.lesson for machine in machines]
        self.lesson: Splits = lessons[-1]
        whole = (0, max(1, len(self.lesson.data.stages)))
        self._stages = np.array(
            [whole if own.only is None else (own.only, own.only + 1) for own in lessons]
        )
        self._teaching = np.array([TEACHING.index(own.use.teach) for own in lessons], np.uint8)
        self._sweeps = np.array([lesson.use.sweep for lesson in lessons])
        self._tasks = np.array([-1 if np.ndim(own.task) else own.task for own in machines])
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
        """Each of a part's rows once. Where a learner has fewer, nothing is asked for."""
        state = np.full(len(seeds), len(self.machines) - 1)
        first, last = self._bounds(seeds, state, part)
        longest = min(int((last - first).max()), most or len(self.lesson.data.x))
        for start in range(0, longest, at_once):
            yield self.first(seeds, state, part, min(at_once, longest - start), start)

    def first(
        self, seeds: Seeds, state: NDArray[Any], part: int, count: int, skip: int = 0
    ) -> Sample:
        """So many of a part's rows, in their order, with every head asked for."""
        first, last = self._bounds(seeds, state, part)
        places = first + np.arange(skip, skip + count)[:, None]
        sample = self._sample(np.where(places < last, places, 0), state)
        sample.response[places >= last], sample.trial_type[:] = -1, 0
        return sample

    def _bounds(self, seeds: Seeds, state: NDArray[Any], part: int) -> NDArray[np.int64]:
        if not np.array_equal(seeds, self._seeds):
            splits = [split_of(self.lesson, seed) for seed in seeds.tolist()]
            self._seeds, self._edges = seeds.copy(), np.stack([own.bounds for own in splits])
            self._rows = np.zeros((len(seeds), max(len(own.rows) for own in splits)), np.int32)
            for row, own in zip(self._rows, splits, strict=True):
                row[: len(own.rows)] = own.rows
        return np.take_along_axis(self._edges[:, part], self._stages[state], 1).T

    def _sample(self, places: NDArray[np.int64], state: NDArray[Any]) -> Sample:
        data, rows = self.lesson.data, self._rows[np.arange(len(state)), places]
        response = data.y[rows, 0] if data.heads[0].classes else np.zeros(rows.shape)
        tasks = np.where(
            self._tasks[state] < 0,
            0 if data.stage is None else data.stage[rows],
            self._tasks[state],
        )
        teaching, tasks = (
            np.broadcast_to(own, rows.shape).astype(np.uint8)
            for own in (self._teaching[state], tasks)
        )
        return Sample(rows.astype(np.uint32), response.astype(np.int8), teaching, tasks)


def split_of(lesson: Splits, seed: int) -> Split:
    kept = _remembered(*lesson.splitting)
    if seed not in kept:
        if len(kept) * sum(lesson.counts) > MOST_KEPT:
            del kept[next(iter(kept))]
        kept[seed] = lesson.split(seed)
    return kept[seed]


@functools.lru_cache(maxsize=2)
def _remembered(*splitting: object) -> dict[int, Split]:
    return {}
