"""The pieces in which the engine works: stretches of steps, and vectors of learners."""

import math
from collections.abc import Iterator

import numpy as np

LONGEST_PIECE = 1024  # steps, so that memory stays bounded
SHORTEST_PIECE, CACHED = 128, 2**18  # steps; and those of all learners that stay in the cache
VECTOR = 16  # learners, at most. Fewer may take as long


def pieces(steps: int, window: int = 1, learners: int = 1) -> Iterator[int]:
    """Their lengths, in whole windows where those fit."""
    longest = min(LONGEST_PIECE, max(SHORTEST_PIECE, CACHED // learners))
    piece = longest // window * window or longest
    return (min(piece, steps - start) for start in range(0, steps, piece))


def vectors(learners: float | np.integer) -> int:
    return math.ceil(learners / VECTOR)
