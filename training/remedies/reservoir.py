"""The compiled loop of rehearsal. numba is slow to import, so only training imports this."""

from typing import Any

import numba
import numpy as np

SEEN, WRITING, READING, POSITION = range(4)  # the columns of `place`; the last two for each reader


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def rehearse(
    openers: Any, steps: Any, lengths: Any, place: Any, draws: Any, sample: Any, replay: Any
) -> None:
    """Stores the stream's steps in the buffer, and fills `replay` from it, a reader at a time."""
    (learners, capacity, span), readers = steps.shape, draws.shape[1] - 2
    for first in range(0, learners, 16):  # so few that their buffers stay in the cache
        for step in range(len(draws)):
            for k in range(first, min(first + 16, learners)):
                seen, writing = place[k, SEEN], place[k, WRITING]
                symbol = sample.symbol[step, k]
                if openers[min(symbol, len(openers) - 1)]:  # one symbol stands for every row
                    seen += 1
                    fine = np.float64(draws[step, 0, k]) + np.float64(draws[step, 1, k]) * 2.0**-24
                    writing = seen - 1 if seen <= capacity else int(fine * seen)
                    if writing < capacity:
                        lengths[k, writing] = 0
                        for at in range(0, 2 * readers, 2):
                            if place[k, at + READING] == writing:
                                place[k, at + POSITION] = span
                if 0 <= writing < capacity and lengths[k, writing] < span:
                    word = np.int64(np.uint8(sample.response[step, k])) << 32 | np.int64(symbol)
                    word |= np.int64(sample.task[step, k]) << 40
                    word |= np.int64(sample.trial_type[step, k]) << 48
                    steps[k, writing, lengths[k, writing]] = word
                    lengths[k, writing] += 1
                place[k, SEEN], place[k, WRITING] = seen, writing
                for reader in range(readers):
                    at, row = 2 * reader, reader * len(draws) + step
                    reading, position = place[k, at + READING], place[k, at + POSITION]
                    if position >= lengths[k, reading]:
                        reading = int(np.float64(draws[step, 2 + reader, k]) * min(seen, capacity))
                        position = 0
                    word = np.int64(steps[k, reading, position])
                    replay.symbol[row, k], replay.task[row, k] = word, word >> 40
                    replay.response[row, k] = word >> 32 if seen else -1
                    replay.trial_type[row, k] = word >> 48
                    place[k, at + READING], place[k, at + POSITION] = reading, position + 1
