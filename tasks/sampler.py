"""Draws streams from a machine, for many learners at once.

A draw is a hash of the learner's seed, a purpose and the learner's own step. So a seed sees the
same stream whatever its neighbours, its model or the way that the stream is cut into calls.
"""

import enum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slotlab.tasks.machine import Machine


class Purpose(enum.IntEnum):
    TRAIN = 0
    PROBE = 1
    TEST = 2
    ANALYSIS = 3
    ORDER = 4  # of a curriculum's stages
    GROWTH = 5
    NEW_SLOT = 6


class Stream(NamedTuple):
    """Where each learner has got to. `Sampler.draw` moves both arrays on in place."""

    counter: NDArray[np.uint64]
    state: NDArray[np.uint32]

    @staticmethod
    def start(seeds: NDArray[np.int64], purpose: Purpose, occasion: ArrayLike = 0) -> "Stream":
        return Stream(hashed(seeds, purpose, occasion), np.zeros(len(seeds), np.uint32))


def hashed(seeds: NDArray[np.int64], purpose: Purpose, occasion: ArrayLike) -> NDArray[np.uint64]:
    """64 random bits for each seed. The occasion may be each learner's own."""
    from slotlab.tasks.draws import starts

    occasions = np.empty(len(seeds), np.uint64)
    occasions[:] = occasion
    return np.asarray(starts(seeds.astype(np.uint64), np.uint64(purpose), occasions))


def uniform(seeds: NDArray[np.int64], purpose: Purpose, occasion: ArrayLike) -> NDArray[np.float64]:
    """A number in [0, 1) for each seed."""
    return (hashed(seeds, purpose, occasion) >> np.uint64(11)) * 2.0**-53


class Sample(NamedTuple):
    """Arrays of shape `[step, learner]`."""

    symbol: NDArray[np.uint8]
    response: NDArray[np.int8]
    trial_type: NDArray[np.uint8]


class Sampler:
    """Walker's alias method: a uniform column, then a biased coin between two of its symbols.

    Machines that share their symbols are laid end to end, and `starts` gives their first states.
    """

    def __init__(self, *machines: Machine) -> None:
        self.columns = np.uint64(len(machines[0].symbols))
        self.starts = np.cumsum([0, *(len(machine.probability) for machine in machines[:-1])])
        tables = zip(*map(_tables, machines, self.starts), strict=True)
        self.threshold, self.outcome = map(np.concatenate, tables)

    def draw(self, stream: Stream, steps: int) -> Sample:
        from slotlab.tasks.draws import draw

        out = np.empty((3, steps, len(stream.state)), np.uint8)
        draw(self.columns, self.threshold, self.outcome, stream.counter, stream.state, out)
        return Sample(out[0], out[1].view(np.int8), out[2])


def _tables(machine: Machine, start: int) -> tuple[NDArray[np.uint32], NDArray[np.uint64]]:
    """The coin's threshold for each state and column, and its two outcomes."""
    states, symbols = machine.probability.shape
    distinct, which = np.unique(machine.probability, axis=0, return_inverse=True)
    keep, alias = (np.array(part)[which] for part in zip(*map(_alias, distinct), strict=True))
    # Everything about a transition is packed in one word, so that a step costs one look-up.
    fields = np.arange(symbols), machine.response % 256, machine.trial_type
    packed = np.stack(np.broadcast_arrays(*fields, start + machine.following)).astype(np.uint64)
    if packed[:3].max() > 255 or len(machine.responses) > 127:
        raise ValueError("a task may have 256 symbols, 256 trial types and 127 responses")
    word = packed[0] | packed[1] << 8 | packed[2] << 16 | packed[3] << 32
    outcome = np.stack([word, word[np.arange(states)[:, None], alias]], -1)
    return np.round(keep * 2**31).astype(np.uint32).ravel(), outcome.ravel()


def _alias(probability: NDArray[np.float64]) -> tuple[list[float], list[int]]:
    """For each column, the chance of keeping its own symbol, and the symbol that fills the rest."""
    size = len(probability)
    mass, keep, alias = list(probability * size), [1.0] * size, list(range(size))
    waiting = list(range(size))
    while len(waiting) > 1:
        waiting.sort(key=mass.__getitem__)
        poorest, richest = waiting.pop(0), waiting[-1]
        keep[poorest], alias[poorest] = mass[poorest], richest
        mass[richest] -= 1 - mass[poorest]
    return keep, alias
