"""The elements of a loop that one thread takes at once."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from slotlab.engine.lanes.emitter import cuts
from slotlab.engine.lanes.program import Shape, View

LARGEST_TILE, LONGEST_SIDE = 24, 8  # of the sums that a thread keeps in registers
LOAD = 2  # the cost of a load, in multiply-adds


class Tile(NamedTuple):
    height: int
    breadth: int
    pieces: list[tuple[int, int]]  # of each size: how many there are, and what one term costs


def contraction_tile(write: View, factors: Sequence[View], threads: int) -> Tile:
    """The tile with which the busiest thread has the least to do."""
    moves = tuple(tuple(n > 1 for n in (1, *view.elements().shape)[-3:-1]) for view in factors)
    return _best_tile(write.shape, moves, threads)


@functools.lru_cache(maxsize=4096)
def _best_tile(shape: Shape, moves: tuple[tuple[bool, ...], ...], threads: int) -> Tile:
    """`moves` says whether each factor changes down a tile, and along it."""
    *rest, down, along = (1, *shape)

    def tile(height: int, breadth: int) -> Tile:
        pieces = []
        for rows, columns in itertools.product(cuts(down, height), cuts(along, breadth)):
            sides = rows.size, columns.size
            loads = sum(math.prod(itertools.compress(sides, each)) for each in moves)
            count = math.prod(rest) * rows.times * columns.times
            pieces.append((count, math.prod(sides) + LOAD * loads))
        return Tile(height, breadth, pieces)

    sides = (range(1, 1 + min(LONGEST_SIDE, length)) for length in (down, along))
    tiles = (tile(h, b) for h, b in itertools.product(*sides) if h * b <= LARGEST_TILE)
    return min(tiles, key=lambda t: sum(math.ceil(n / threads) * cost for n, cost in t.pieces))


def run_length(shape: Shape, threads: int, most: int) -> int:
    """How many elements of an elementwise loop to take at once, so that their loads overlap.

    The count divides the last axis, and leaves the busiest thread with no more to do.
    """
    elements = math.prod(shape)
    return max(
        n
        for n in range(1, most + 1)
        if shape[-1] % n == 0
        and n * math.ceil(elements / (n * threads)) <= math.ceil(elements / threads)
    )
