"""The sampler's compiled loops. numba is slow to import, so only a draw imports this."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import prange

U64 = np.uint64
GOLDEN = U64(0x9E3779B97F4A7C15)


def portable(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a loop that also runs on a GPU, if one of its arguments is an array there.

    Each iteration of `prange` is then a thread. Such a loop has no `if`, and returns nothing.
    """
    compiled = numba.njit(cache=True)(function)

    @functools.wraps(function)
    def run(*arguments: Any) -> None:
        for argument in arguments:
            if hasattr(argument, "run_loop"):
                argument.run_loop(compiled, arguments)
                return
        compiled(*arguments)

    return run


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def _mix(z: Any) -> Any:
    """The finaliser of SplitMix64."""
    z = (z ^ z >> U64(30)) * U64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> U64(27)) * U64(0x94D049BB133111EB)
    return z ^ z >> U64(31)


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def initial_counters(seeds: Any, purpose: Any, occasions: Any) -> Any:
    """Hash each seed with a purpose and an occasion, in place, to give a stream's first counter."""
    for k in range(len(seeds)):
        seeds[k] = _mix(_mix(_mix(seeds[k] + GOLDEN) + purpose) + occasions[k])
    return seeds


@portable
def fill_uniform(counter: Any, out: Any) -> None:
    """Fill `[row, learner]` with uniform numbers in [0, 1), advancing each learner's counter."""
    for row in range(len(out)):
        for k in prange(len(counter)):
            counter[k] += GOLDEN
            out[row, k] = np.float32(np.int32(_mix(counter[k]) >> U64(40))) * np.float32(2.0**-24)


@portable
def draw(
    columns: Any,
    threshold: Any,
    outcome: Any,
    counter: Any,
    state: Any,
    symbol: Any,
    response: Any,
    trial_type: Any,
    task: Any,
) -> None:
    """Sample `[step, learner]` transitions by the alias method. Each outcome is a packed word."""
    learners = len(state)
    column, coin = np.empty(learners, np.uint32), np.empty(learners, np.uint32)
    words = np.empty(learners, np.uint64)
    for step in range(len(symbol)):
        # Three loops, so that the first and the last can use vector instructions.
        for k in prange(learners):
            counter[k] += GOLDEN
            bits = _mix(counter[k])
            column[k] = U64(state[k]) * columns + ((bits >> U64(32)) * columns >> U64(32))
            coin[k] = bits & U64(2**31 - 1)
        for k in prange(learners):
            words[k] = outcome[U64(2) * column[k] + U64(coin[k] >= threshold[column[k]])]
        for k in prange(learners):
            state[k] = words[k] >> U64(40)
        _unpack(words, 0, symbol[step])
        _unpack(words, 16, response[step])
        _unpack(words, 24, trial_type[step])
        _unpack(words, 32, task[step])


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def _unpack(words: Any, shift: int, row: Any) -> None:
    for k in prange(len(words)):
        row[k] = words[k] >> U64(shift)


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def mixed_inputs(features: Any, draws: Any) -> Any:
    """Turn `[step, input, learner]` uniforms into inputs, each from its own random symbol."""
    symbols = len(features)
    for step in range(len(draws)):
        for unit in range(features.shape[1]):
            row = draws[step, unit]
            for k in range(len(row)):
                row[k] = features[np.uint32(np.float64(row[k]) * symbols), unit]
    return draws


@portable
def look_up(table: Any, draws: Any) -> None:
    for k in prange(len(draws)):
        draws[k] = table[np.uint32(draws[k] * np.float32(len(table)))]


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def sightings(following: Any, hit: Any, state: Any, symbols: Any) -> Any:
    counts = np.zeros(len(state), np.int64)
    for step in range(len(symbols)):
        for k in range(len(state)):
            counts[k] += hit[state[k], symbols[step, k]]
            state[k] = following[state[k], symbols[step, k]]
    return counts


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def wipes(spans: Any, since: Any, coins: Any) -> Any:
    """When to wipe the state: every `span` steps or, by a coin, one more. Overwrites `coins`."""
    for step in range(len(coins)):
        for k in range(len(spans)):
            due = spans[k] > 0 and since[k] >= spans[k] + (coins[step, k] < 0.5)
            coins[step, k], since[k] = due, 1 if due else since[k] + 1
    return coins


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def moments(table: Any, rows: Any) -> Any:
    """Each column's mean and standard deviation over these rows, leaving out NaN."""
    count, total, squares = np.zeros((3, table.shape[1]))
    for row in rows:
        for k, value in enumerate(table[row]):
            count[k] += value == value
            total[k] += value if value == value else 0
    mean = total / np.maximum(count, 1)
    for row in rows:
        for k, value in enumerate(table[row]):
            squares[k] += (value - mean[k]) ** 2 if value == value else 0
    return mean, np.sqrt(squares / np.maximum(count, 1))


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def add_up(totals: Any, records: Any) -> None:
    """Add records to `[row, learner]` totals in step order, so any seed block gives equal bits."""
    for step in range(len(records)):
        for row in range(len(totals)):
            for k in range(totals.shape[1]):
                totals[row, k] += records[step, row, k]


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def play(following: Any, episodes: Any, choices: Any, counter: Any, state: Any, out: Any) -> None:
    """Play recorded episodes. `choices` has each learner's rest state, first episode and count."""
    for step in range(len(out)):
        for k in range(len(state)):
            counter[k] += GOLDEN
            if state[k] == choices[k, 0]:
                pick = (_mix(counter[k]) >> U64(32)) * U64(choices[k, 2]) >> U64(32)
                state[k] = episodes[choices[k, 1] + np.int64(pick)]
            out[step, k], state[k] = state[k], following[state[k]]
