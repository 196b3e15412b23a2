"""Gives each buffer a place: in registers alone, in the arena, or on the tape."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.lanes.fusion import Loop, in_step, overlap
from slotlab.engine.lanes.layout import AFTER, BACKWARD, FORWARD, Layout
from slotlab.engine.lanes.program import Buffer, Statement, View
from slotlab.engine.lanes.schedule import Lowered


class Memory:
    """The working memory of one group: in vectors if it is abreast, and otherwise in numbers.

    The arena comes first. The tape follows, with one frame for each step of a window.
    """

    def __init__(self, lowered: Lowered, layout: Layout) -> None:
        outside, span = lowered.outside, layout.span
        stages = [[statement for loop in stage for statement in loop] for stage in layout.stages]
        self.stored = _stored([loop for stage in layout.stages for loop in stage], outside)
        taped = _passed_on(stages[FORWARD], stages[BACKWARD] + stages[AFTER])
        taped |= _passed_on(stages[BACKWARD], stages[AFTER])

        self.arena: dict[Buffer, int] = {}
        self.tape: dict[Buffer, int] = {}
        self.arena_size = self.frame_size = 0
        for statement in (statement for stage in stages for statement in stage):
            reads = statement.reads
            views = [v for v in reads if v.buffer.constant is not None and v.number is None]
            for view in [*views, statement.write] if statement in self.stored else views:
                buffer = view.buffer
                if buffer in outside or buffer in self.arena or buffer in self.tape:
                    continue
                size = buffer.size + -buffer.size % span
                if buffer in taped:
                    self.tape[buffer] = self.frame_size
                    self.frame_size += size
                else:
                    self.arena[buffer] = self.arena_size
                    self.arena_size += size
        self.frame_size |= span  # an odd stride spreads the frames over the cache's sets
        self.size = self.arena_size + layout.window * self.frame_size

    def fill_constants(self, vectors: NDArray[np.float32]) -> None:
        """`vectors` has a column for each learner of a group."""
        for buffer, start in self.arena.items():
            if buffer.constant is not None:
                vectors[start : start + buffer.size] = buffer.constant[:, None]


def _passed_on(stage: Sequence[Statement], later: Sequence[Statement]) -> set[Buffer]:
    read = {view.buffer for statement in later for view in statement.reads}
    return {statement.write.buffer for statement in stage} & read


def _stored(loops: Sequence[Loop], outside: Collection[Buffer]) -> set[Statement]:
    """The statements whose result some reader cannot take straight from a register."""
    readers: dict[Buffer, list[tuple[int, int, View]]] = defaultdict(list)
    for number, loop in enumerate(loops):
        for turn, statement in enumerate(loop):
            for view in statement.reads:
                readers[view.buffer].append((number, turn, view))
    return {
        statement
        for number, loop in enumerate(loops)
        for turn, statement in enumerate(loop)
        if statement.write.buffer in outside
        or any(
            overlap(statement.write, view)
            and not (where == number and when > turn and in_step(statement.write, view))
            for where, when, view in readers[statement.write.buffer]
        )
    }
