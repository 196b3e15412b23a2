"""The sizes in which the engine works: chunks of steps, and SIMD vectors of learners."""

import math
from collections.abc import Iterator

import numpy as np

LONGEST_PIECE = 1024  # steps, so that memory stays bounded
SHORTEST_PIECE = 128
CACHED = 2**18  # steps × learners that fit in the CPU's cache
VECTOR = 16  # learners in the widest SIMD vector. A part-filled one may take as long


def pieces(steps: int, window: int = 1, learners: int = 1) -> Iterator[int]:
    """Split `steps` into chunks, of whole windows where those fit, and give their lengths."""
    longest = min(LONGEST_PIECE, max(SHORTEST_PIECE, CACHED // learners))
    piece = longest // window * window or longest
    return (min(piece, steps - start) for start in range(0, steps, piece))


def vectors(learners: float | np.integer) -> int:
    return math.ceil(learners / VECTOR)
