"""Draws streams from a machine, for many learners at once.

A draw is a hash of the learner's seed, a purpose and the learner's own step. So a seed sees the
same stream whatever its neighbours, its model or the way that the stream is cut into calls.
"""

import bisect
import enum
import functools
import zlib
from statistics import NormalDist
from typing import Any, NamedTuple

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
    SCORE = 7
    REMEDY = 8
    VALIDATION = 9
    SUITE = 10
    NOISE = 11
    GUESS = 12


class Stream(NamedTuple):
    """Where each learner has got to. `Sampler.draw` moves the first two on in place."""

    counter: NDArray[np.uint64]
    state: NDArray[np.uint32]
    seed: NDArray[np.int64]

    @staticmethod
    def start(seeds: NDArray[np.int64], purpose: Purpose, occasion: ArrayLike = 0) -> "Stream":
        return Stream(hashed(seeds, purpose, occasion), np.zeros(len(seeds), np.uint32), seeds)


def hashed(seeds: NDArray[np.int64], purpose: Purpose, occasion: ArrayLike) -> NDArray[np.uint64]:
    """64 random bits for each seed. The occasion may be each learner's own."""
    from slotlab.tasks.draws import starts

    occasions = np.empty(len(seeds), np.uint64)
    occasions[:] = occasion
    return np.asarray(starts(seeds.astype(np.uint64), np.uint64(purpose), occasions))


def stage_occasion(name: str) -> int:
    """A stage's stream goes by its name, so dropping or moving another stage leaves it the same."""
    return zlib.crc32(name.encode()) << 32


def uniform(seeds: NDArray[np.int64], purpose: Purpose, occasion: ArrayLike) -> NDArray[np.float64]:
    """A number in [0, 1) for each seed."""
    return (hashed(seeds, purpose, occasion) >> np.uint64(11)) * 2.0**-53


def uniforms(counter: NDArray[np.uint64], *shape: int) -> NDArray[np.float32]:
    """Numbers in [0, 1), as `[*shape, learner]`. The counters move on in place."""
    from slotlab.tasks.draws import fill

    out = np.empty((*shape, len(counter)), np.float32, like=counter)
    fill(counter, out.reshape(-1, len(counter)))
    return out


def normals(counter: NDArray[np.uint64], *shape: int) -> NDArray[np.float32]:
    """As `uniforms`, from 4,096 equally likely values of the standard normal distribution."""
    from slotlab.tasks.draws import look_up

    out = uniforms(counter, *shape)
    look_up(_quantiles(), out.reshape(-1))
    return out


@functools.cache
def _quantiles() -> NDArray[np.float32]:
    quantiles = [NormalDist().inv_cdf((k + 0.5) / 4096) for k in range(4096)]
    return _read_only(np.array(quantiles, np.float32))


def _read_only(table: NDArray[Any]) -> NDArray[Any]:
    """A GPU keeps its copy of such a table."""
    table.flags.writeable = False
    return table


class Sample(NamedTuple):
    """Arrays of shape `[step, learner]`."""

    symbol: NDArray[np.uint16]
    response: NDArray[np.int8]
    trial_type: NDArray[np.uint8]
    task: NDArray[np.uint8]

    @staticmethod
    def empty(steps: int, learners: int, like: Any = None) -> "Sample":
        """It is on the same device as the array that it is `like`."""
        types = np.uint16, np.int8, np.uint8, np.uint8
        return Sample._make(np.empty((steps, learners), kind, like=like) for kind in types)


class Sampler:
    """Walker's alias method: a uniform column, then a biased coin between two of its symbols.

    Machines that share their symbols are laid end to end, and `starts` gives their first states.
    """

    def __init__(self, *machines: Machine) -> None:
        self.columns, self.predicts = np.uint64(len(machines[0].symbols)), machines[0].predicts
        distinct = list(dict.fromkeys(machines))
        starts = np.cumsum([0, *(len(machine.probability) for machine in distinct[:-1])])
        self.starts = starts[[distinct.index(machine) for machine in machines]]
        tables = zip(*map(_tables, distinct, starts), strict=True)
        self.threshold, self.outcome = (_read_only(np.concatenate(each)) for each in tables)

    def draw(self, stream: Stream, steps: int) -> Sample:
        from slotlab.tasks.draws import draw

        sample = Sample.empty(steps, len(stream.state), stream.state)
        draw(self.columns, self.threshold, self.outcome, stream.counter, stream.state, *sample)
        if self.predicts and steps:
            ahead, place = (
                Sample.empty(1, len(stream.state), stream.state),
                [np.copy(stream.counter), np.copy(stream.state)],
            )
            draw(self.columns, self.threshold, self.outcome, *place, *ahead)
            sample.response[:] = np.concatenate([sample.symbol[1:], ahead.symbol])
        return sample


def _tables(machine: Machine, start: int) -> tuple[NDArray[np.uint32], NDArray[np.uint64]]:
    """The coin's threshold for each state and column, and its two outcomes."""
    states, symbols = machine.probability.shape
    distinct, which = np.unique(machine.probability, axis=0, return_inverse=True)
    keep, alias = (np.array(part)[which] for part in zip(*map(_alias, distinct), strict=True))
    # Everything about a transition is packed in one word, so that a step costs one look-up.
    fields = np.arange(symbols), machine.response % 256, machine.trial_type, machine.task
    packed = np.stack(np.broadcast_arrays(*fields, start + machine.following)).astype(np.uint64)
    if symbols > 2**16 or packed[2:4].max() > 255 or len(machine.responses) > 127:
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
