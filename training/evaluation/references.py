"""Learners that can only memorise, trained on the same task and marked by the same suites."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Purpose, Sample, Stream
from slotlab.tasks.task import SequenceTask, sampler_of
from slotlab.training.suites import Part, Suite
from slotlab.training.table_buffer import Table

STREAMS, STEPS = 64, 2000  # of training
TESTED = 16  # streams of each suite
ORDER = 4
MIX = np.uint64(0x9E3779B97F4A7C15)
Keys = NDArray[np.uint64]


def references(trained: Machine, suites: Sequence[Suite]) -> Iterator[Table]:
    """Rows of the table `references`. These learners read symbols, so they skip noisy suites."""
    if trained.targets is not None:
        return
    sample = sampler_of(trained).draw(Stream.start(np.arange(STREAMS), Purpose.TRAIN), STEPS)
    kinds = {"lookup table": [0], f"{ORDER}-gram": list(range(1, ORDER + 1)), "majority": []}
    seeds = np.arange(TESTED)
    for name, orders in kinds.items():
        learner = Memoriser(trained, sample, orders)
        for suite in suites:
            if not any(part.noise for part in suite.parts):
                for rows in suite.marked(seeds, learner.errors_on):
                    yield {"seed": seeds} | rows | {"reference": np.repeat(name, TESTED)}


class Memoriser:
    """Gives the commonest response to the longest context that it knows, or else overall.

    A context is the last so many symbols or, for 0, all since the string began.
    """

    def __init__(self, task: SequenceTask, sample: Sample, orders: Sequence[int]) -> None:
        self.openers, self.majority, self.tables = task.openers, task.majority_response(), {}
        asked, responses = sample.response >= 0, len(task.responses)
        for order in orders:
            keys, which = np.unique(self._keys(sample.symbol, order)[asked], return_inverse=True)
            cells = which * responses + sample.response[asked]
            votes = np.bincount(cells, minlength=keys.size * responses)
            self.tables[order] = keys, votes.reshape(-1, responses).argmax(1)

    def errors_on(self, part: Part, samples: Iterator[Sample]) -> Iterator[tuple[Sample, Any]]:
        sample = Sample._make(map(np.concatenate, zip(*samples, strict=True)))
        yield sample, (sample.response >= 0) & (self.answers(sample) != sample.response)

    def answers(self, sample: Sample) -> NDArray[np.int64]:
        answer = np.full(sample.symbol.shape, self.majority)
        for order, (keys, responses) in self.tables.items():
            contexts = self._keys(sample.symbol, order)
            at = keys.searchsorted(contexts).clip(max=len(keys) - 1)
            answer = np.where(keys[at] == contexts, responses[at], answer)
        return answer

    def _keys(self, symbols: NDArray[np.uint16], order: int) -> Keys:
        codes = symbols.astype(np.uint64) + np.uint64(1)
        keys = codes.copy()
        for _ in range(1, order):
            keys[1:] = keys[:-1] * MIX + codes[1:]
        for step in range(1, 0 if order else len(keys)):
            keys[step] += keys[step - 1] * MIX * ~self.openers[symbols[step]]
        return keys
