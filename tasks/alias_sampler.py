"""Draws the streams of state machines by Walker's alias method.

A draw picks a column uniformly, and then one of that column's two symbols by a biased coin.
"""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.sampler import Sample, Sampler, Stream, read_only


class Transitions(NamedTuple):
    """A machine's `[state, symbol]` tables, as `Machine` describes them."""

    probability: NDArray[np.float64]
    response: NDArray[np.int32]
    trial_type: NDArray[np.int32]
    number: NDArray[np.int32] | int
    following: NDArray[np.int32]
    responses: int  # how many there are


class AliasSampler(Sampler):
    """The machines share their symbols, and their states are laid end to end in one table."""

    draws_on_device = True

    def __init__(self, machines: Sequence[Transitions], order: list[int], predicts: bool) -> None:
        """`starts` will follow `order`, which may name one machine several times."""
        self.columns, self.predicts = np.uint64(machines[0].probability.shape[1]), predicts
        starts = np.cumsum([0, *(len(machine.probability) for machine in machines[:-1])])
        self.starts = starts[order]
        tables = zip(*map(_tables, machines, starts), strict=True)
        self.threshold, self.outcome = (read_only(np.concatenate(each)) for each in tables)

    def draw(self, stream: Stream, steps: int) -> Sample:
        from slotlab.tasks.draws import draw

        tables = self.columns, self.threshold, self.outcome
        sample = Sample.empty(steps, len(stream.state), stream.state)
        draw(*tables, stream.counter, stream.state, *sample)
        if self.predicts and steps:  # the response is the next symbol, so look one step ahead
            ahead = Sample.empty(1, len(stream.state), stream.state)
            draw(*tables, np.copy(stream.counter), np.copy(stream.state), *ahead)
            sample.response[:] = np.concatenate([sample.symbol[1:], ahead.symbol])
        return sample


def _tables(machine: Transitions, start: int) -> tuple[NDArray[np.uint32], NDArray[np.uint64]]:
    """The coin's threshold for each state and column, and its two outcomes."""
    states, symbols = machine.probability.shape
    distinct, which = np.unique(machine.probability, axis=0, return_inverse=True)
    keep, alias = (np.array(part)[which] for part in zip(*map(_alias, distinct), strict=True))
    # Everything about a transition is packed in one word, so that a step costs one look-up.
    fields = np.arange(symbols), machine.response % 256, machine.trial_type, machine.number
    packed = np.stack(np.broadcast_arrays(*fields, start + machine.following)).astype(np.uint64)
    if symbols > 2**16 or packed[2:4].max() > 255 or machine.responses > 127:
        raise ValueError("a task may have 65,536 symbols, 256 trial types and 127 responses")
    word = packed[0] | packed[1] << 16 | packed[2] << 24 | packed[3] << 32 | packed[4] << 40
    outcome = np.stack([word, word[np.arange(states)[:, None], alias]], -1)
    return np.round(keep * 2**31).astype(np.uint32).ravel(), outcome.ravel()


def _alias(probability: NDArray[np.float64]) -> tuple[list[float], list[int]]:
    """For each column, the chance of keeping its own symbol, and the symbol that fills the rest."""
    size = len(probability)
    if probability.max() == 1:
        return [0.0] * size, [int(probability.argmax())] * size
    mass, keep, alias = (probability * size).tolist(), [1.0] * size, list(range(size))
    waiting = sorted(range(size), key=mass.__getitem__)
    while len(waiting) > 1:
        poorest, richest = waiting.pop(0), waiting.pop()
        keep[poorest], alias[poorest] = mass[poorest], richest
        mass[richest] -= 1 - mass[poorest]
        bisect.insort(waiting, richest, key=mass.__getitem__)
    return keep, alias
