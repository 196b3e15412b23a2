"""Gathers elementwise statements into shared loops, so that values stay in registers."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from slotlab.engine.lanes.program import CONTRACTIONS, Buffer, Statement, View

Loop = list[Statement]  # one contraction, or elementwise statements of one size


def fuse(statements: Sequence[Statement]) -> list[Loop]:
    """Put each statement in the last loop that it can join, which is most often its reader's."""
    loops: list[Loop] = []  # built from the end: loops[0] runs last
    reads: dict[Buffer, list[tuple[int, View]]] = defaultdict(list)
    writes: dict[Buffer, list[tuple[int, View]]] = defaultdict(list)
    for statement in reversed(statements):
        hazards = [(statement.write, reads[statement.write.buffer])]
        hazards += [(view, writes[view.buffer]) for view in statement.reads]
        limits = [
            place + (not in_step(mine, theirs))
            for mine, others in hazards
            for place, theirs in others
            if overlap(mine, theirs)
        ]
        open_places = range(max(limits, default=0), len(loops))
        place = next((k for k in open_places if _fits(statement, loops[k][0])), len(loops))
        if place == len(loops):
            loops.append([])
        loops[place].append(statement)
        writes[statement.write.buffer].append((place, statement.write))
        for view in statement.reads:
            reads[view.buffer].append((place, view))
    return [loop[::-1] for loop in reversed(loops)]


def in_step(a: View, b: View) -> bool:
    """Whether two views name the same element in every iteration of a loop."""
    return (
        a.buffer is b.buffer
        and a.index.size == b.index.size
        and np.array_equal(a.index.ravel(), b.index.ravel())
    )


def overlap(a: View, b: View) -> bool:
    touched = np.zeros(a.buffer.size, bool)
    touched[a.elements()] = True
    return a.buffer is b.buffer and bool(touched[b.elements()].any())


def _fits(statement: Statement, member: Statement) -> bool:
    if statement.op in CONTRACTIONS or member.op in CONTRACTIONS:
        return False
    return statement.write.index.size == member.write.index.size
