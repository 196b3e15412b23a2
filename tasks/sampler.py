"""Draws streams from a machine, for many learners at once.

A draw is a hash of the learner's seed, a purpose and the learner's own step. So a seed sees the
same stream whatever its neighbours, its model or the way that the stream is cut into calls.
"""

import enum
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine


class Purpose(enum.IntEnum):
    TRAIN = 0
    PROBE = 1
    TEST = 2


class Stream(NamedTuple):
    """Where each learner has got to. `Sampler.draw` moves both arrays on in place."""

    counter: NDArray[np.uint64]
    state: NDArray[np.uint32]

    @staticmethod
    def start(seeds: NDArray[np.int64], purpose: Purpose, occasion: int = 0) -> "Stream":
        counter = _starts(seeds.astype(np.uint64), np.uint64(purpose), np.uint64(occasion))
        return Stream(counter, np.zeros(len(seeds), np.uint32))


class Sample(NamedTuple):
    """Arrays of shape `[step, learner]`."""

    symbol: NDArray[np.uint8]
    response: NDArray[np.int8]
    trial_type: NDArray[np.uint8]


class Sampler:
    """Walker's alias method: a uniform column, then a biased coin between two of its symbols."""

    def __init__(self, machine: Machine) -> None:
        states, symbols = machine.probability.shape
        self.columns = np.uint64(symbols)
        keep, alias = map(np.array, zip(*map(_alias, machine.probability), strict=True))
        self.threshold = np.round(keep * 2**31).astype(np.uint32).ravel()
        # Everything about a transition is packed in one word, so that a step costs one look-up.
        packed = np.stack(
            np.broadcast_arrays(
                np.arange(symbols), machine.response % 256, machine.trial_type, machine.following
            )
        ).astype(np.uint64)
        if packed[:3].max() > 255 or len(machine.responses) > 127:
            raise ValueError("a task may have 256 symbols, 256 trial types and 127 responses")
        word = packed[0] | packed[1] << 8 | packed[2] << 16 | packed[3] << 32
        self.outcome = np.stack([word, word[np.arange(states)[:, None], alias]], -1).ravel()

    def draw(self, stream: Stream, steps: int) -> Sample:
        out = np.empty((3, steps, len(stream.state)), np.uint8)
        _draw(self.columns, self.threshold, self.outcome, stream.counter, stream.state, out)
        return Sample(out[0], out[1].view(np.int8), out[2])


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


U64 = np.uint64
GOLDEN = U64(0x9E3779B97F4A7C15)


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def _mix(z: Any) -> Any:
    """The finaliser of SplitMix64."""
    z = (z ^ z >> U64(30)) * U64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> U64(27)) * U64(0x94D049BB133111EB)
    return z ^ z >> U64(31)


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def _starts(seeds: Any, purpose: Any, occasion: Any) -> Any:
    for k in range(len(seeds)):
        seeds[k] = _mix(_mix(_mix(seeds[k] + GOLDEN) + purpose) + occasion)
    return seeds


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def _draw(columns: Any, threshold: Any, outcome: Any, counter: Any, state: Any, out: Any) -> None:
    learners = len(state)
    column, coin = np.empty(learners, np.uint32), np.empty(learners, np.uint32)
    words = np.empty(learners, np.uint64)
    for step in range(out.shape[1]):
        # Three loops, so that the first and the last can use vector instructions.
        for k in range(learners):
            counter[k] += GOLDEN
            bits = _mix(counter[k])
            column[k] = U64(state[k]) * columns + ((bits >> U64(32)) * columns >> U64(32))
            coin[k] = bits & U64(2**31 - 1)
        for k in range(learners):
            words[k] = outcome[U64(2) * column[k] + U64(coin[k] >= threshold[column[k]])]
        for k in range(learners):
            state[k] = words[k] >> U64(32)
        for field in range(3):
            row = out[field, step]
            for k in range(learners):
                row[k] = words[k] >> U64(8 * field)
