"""Cuts a long stream into pieces, so that memory stays bounded."""

from collections.abc import Iterator

LONGEST_PIECE, SHORTEST_PIECE = 1024, 128  # steps
CACHED = 2**18  # steps of all learners together that stay in the processor's cache


def pieces(steps: int, window: int = 1, learners: int = 1) -> Iterator[int]:
    """The lengths of the pieces. Each is a whole number of windows, if a window fits in one."""
    longest = min(LONGEST_PIECE, max(SHORTEST_PIECE, CACHED // learners))
    piece = longest // window * window or longest
    return (min(piece, steps - start) for start in range(0, steps, piece))
