"""The pieces in which the engine works: stretches of steps, and vectors of learners."""

import math
from collections.abc import Iterator

import numpy as np

LONGEST_PIECE = 1024  # steps, so that memory stays bounded
VECTOR = 16  # learners, at most. Fewer may take as long


def pieces(steps: int, window: int = 1) -> Iterator[int]:
    """Their lengths, in whole windows where those fit."""
    piece = LONGEST_PIECE // window * window or LONGEST_PIECE
    return (min(piece, steps - start) for start in range(0, steps, piece))


def vectors(learners: int | np.integer) -> int:
    return math.ceil(learners / VECTOR)
