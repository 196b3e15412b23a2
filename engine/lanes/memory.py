"""Gives each buffer a place: in registers alone, in the arena, or on the tape."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.lanes.fusion import Loop, fuse, in_step, overlap
from slotlab.engine.lanes.program import Buffer, Statement, View
from slotlab.engine.lanes.schedule import Lowered, Schedule


class Memory:
    """The working memory of one group of lanes, counted in vectors.

    The arena comes first. The tape follows, with one frame for each step of a window.
    """

    def __init__(self, lowered: Lowered, schedule: Schedule) -> None:
        outside = (lowered.population.buffer, lowered.cases.buffer, lowered.records.buffer)
        self.stages = [fuse(stage) for stage in schedule.stages]
        self.stored = _stored([loop for stage in self.stages for loop in stage], outside)
        taped = _passed_on(schedule.forward, schedule.backward + schedule.after)
        taped |= _passed_on(schedule.backward, schedule.after)

        self.arena: dict[Buffer, int] = {}
        self.tape: dict[Buffer, int] = {}
        self.arena_size = self.frame_size = 0
        for statement in (statement for stage in schedule.stages for statement in stage):
            views = [
                v for v in statement.reads if v.buffer.constant is not None and v.number is None
            ]
            for view in views + [statement.write] * (statement in self.stored):
                buffer = view.buffer
                if buffer in outside or buffer in self.arena or buffer in self.tape:
                    continue
                if buffer in taped:
                    self.tape[buffer] = self.frame_size
                    self.frame_size += buffer.size
                else:
                    self.arena[buffer] = self.arena_size
                    self.arena_size += buffer.size
        self.frame_size |= 1  # an odd stride spreads the frames over the cache's sets
        self.size = self.arena_size + schedule.window * self.frame_size

    def fill_constants(self, vectors: NDArray[np.float32]) -> None:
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
