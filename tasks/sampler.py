"""Random numbers and streams of steps, for many learners at once.

A draw is a hash of the learner's seed, a purpose and the learner's own step. So a seed sees the
same stream whatever its neighbours, its model or the way that the stream is cut into calls.
"""

import enum
import functools
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Purpose(enum.IntEnum):
    """What a random number is for. Each purpose has an independent stream."""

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
    """Each learner's position in its stream. `Sampler.draw` advances `counter` and `state`."""

    counter: NDArray[np.uint64]
    state: NDArray[np.uint32]
    seed: NDArray[np.int64]

    @staticmethod
    def start(seeds: NDArray[np.int64], purpose: Purpose, occasion: ArrayLike = 0) -> "Stream":
        return Stream(hashed(seeds, purpose, occasion), np.zeros(len(seeds), np.uint32), seeds)


def hashed(seeds: NDArray[np.int64], purpose: Purpose, occasion: ArrayLike) -> NDArray[np.uint64]:
    """64 random bits for each seed. `occasion` is one number, or one for each seed."""
    from slotlab.tasks.draws import initial_counters

    occasions = np.empty(len(seeds), np.uint64)
    occasions[:] = occasion
    return np.asarray(initial_counters(seeds.astype(np.uint64), np.uint64(purpose), occasions))


def stage_occasion(name: str) -> int:
    """A stage's stream is keyed by its name, so dropping or moving another leaves it the same."""
    return zlib.crc32(name.encode()) << 32


def uniform(seeds: NDArray[np.int64], purpose: Purpose, occasion: ArrayLike) -> NDArray[np.float64]:
    """A number in [0, 1) for each seed."""
    return (hashed(seeds, purpose, occasion) >> np.uint64(11)) * 2.0**-53


def uniforms(counter: NDArray[np.uint64], *shape: int) -> NDArray[np.float32]:
    """Numbers in [0, 1), as `[*shape, learner]`. The counters move on in place."""
    from slotlab.tasks.draws import fill_uniform

    out = np.empty((*shape, len(counter)), np.float32, like=counter)
    fill_uniform(counter, out.reshape(-1, len(counter)))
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
    return read_only(np.array(quantiles, np.float32))


def read_only(table: NDArray[Any]) -> NDArray[Any]:
    """Marks a table as constant, so that a GPU uploads it only once."""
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
        """An unfilled sample, on the same device as the array `like`."""
        types = np.uint16, np.int8, np.uint8, np.uint8
        return Sample._make(np.empty((steps, learners), kind, like=like) for kind in types)


class Sampler(ABC):
    """Draws the streams of one task or several."""

    starts: NDArray[np.int64]  # the state in which each task's stream begins
    draws_on_device: ClassVar[bool] = False

    @abstractmethod
    def draw(self, stream: Stream, steps: int) -> Sample:
        """The next steps of each learner. The stream moves on in place."""

    def placed(self, stream: Stream, hold: Callable[[Any], Any]) -> Stream:
        """The stream on the device to which `hold` moves arrays, if this sampler can draw there."""
        if not self.draws_on_device:
            return stream
        return Stream(hold(stream.counter), hold(stream.state), stream.seed)


class MixedSampler(Sampler):
    """For stages that no one sampler can draw, such as a state machine and then a generator."""

    SHIFT = 30  # the bits of a stream's state above these say which sampler it is in

    def __init__(self, samplers: Sequence[Sampler], places: Sequence[list[int]]) -> None:
        """`places` has, for each sampler, the positions of its tasks among all the tasks."""
        self.samplers, self.starts = samplers, np.zeros(sum(map(len, places)), np.int64)
        for number, sampler in enumerate(samplers):
            self.starts[places[number]] = sampler.starts + (number << self.SHIFT)

    def draw(self, stream: Stream, steps: int) -> Sample:
        sample, numbers = Sample.empty(steps, len(stream.state)), stream.state >> self.SHIFT
        for number in np.unique(numbers):
            rows, offset = np.flatnonzero(numbers == number), number << self.SHIFT
            part = Stream(stream.counter[rows], stream.state[rows] - offset, stream.seed[rows])
            for whole, drawn in zip(sample, self.samplers[number].draw(part, steps), strict=True):
                np.asarray(whole)[:, rows] = drawn
            stream.counter[rows], stream.state[rows] = part.counter, part.state + offset
        return sample
