"""Cuts a stretch of steps, so that memory stays bounded."""

from collections.abc import Iterator

LONGEST_PIECE = 1024


def pieces(steps: int, window: int = 1) -> Iterator[int]:
    """Their lengths, in whole windows where those fit."""
    piece = LONGEST_PIECE // window * window or LONGEST_PIECE
    return (min(piece, steps - start) for start in range(0, steps, piece))
