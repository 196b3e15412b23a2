"""How a thread block shares out its learners, and where it keeps their numbers."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from slotlab.engine.lanes.fusion import Loop
from slotlab.engine.lanes.layout import BACKWARD, FORWARD, Layout, views_of
from slotlab.engine.lanes.memory import Memory
from slotlab.engine.lanes.program import CONTRACTIONS, Buffer

WARP = 32
MOST_THREADS, MOST_BLOCKS = 1024, 32  # on a multiprocessor, so that a thread has 64 registers
RESERVED = 1024  # bytes of shared memory that the system takes for each thread block
QUAD = 4  # numbers that one load can take, if they are aligned
SMALL = 4  # numbers: a buffer that is in shared memory however seldom it is read


class Team(NamedTuple):
    """A thread block serves `learners`, each with `threads` threads that split every loop."""

    learners: int
    threads: int


class Placement:
    """Offsets of one learner's buffers. Both memories are laid out as `[number, learner]`.

    What every step reads is in shared memory, as far as there is room. The rest, and the tape, are
    in global memory. Shared memory also has a copy of the tape's present frame.
    """

    def __init__(self, layout: Layout, memory: Memory, team: Team, shared_bytes: int) -> None:
        room = shared_bytes // (4 * team.learners)
        steps = layout.stages[FORWARD] + layout.stages[BACKWARD]
        self.stored, self.tape = memory.stored, dict[Buffer, int]()
        self.frame_size = self.recalled = 0  # the backward pass reads the first `recalled` numbers
        self._lay_out_frame(layout, memory.tape)
        conflicts = team.threads > 1 and team.learners < WARP
        self.rows = _even_rows(steps) if conflicts else {}
        self.shared: dict[Buffer, int] = {}
        self.arena: dict[Buffer, int] = {}
        self.has_frame = bool(self.tape) and 2 * self.frame_size <= room
        self.shared_size = self.frame_size if self.has_frame else 0
        self.global_size = layout.window * self.frame_size

        hot = {view.buffer for view in views_of(chain(*steps))}
        for buffer in sorted(memory.arena, key=lambda buffer: buffer.size):
            if buffer.constant is not None:
                continue
            padded = buffer.size + (buffer.size // self.rows[buffer] if buffer in self.rows else 0)
            first = _aligned(self.shared_size, buffer)
            if (buffer in hot or buffer.size <= SMALL) and first + padded <= room:
                self.shared[buffer], self.shared_size = first, first + padded
            else:
                self.arena[buffer] = self.global_size
                self.global_size += buffer.size
        self.fits = not hot & {*self.arena} and self.has_frame == bool(self.tape)
        self.resident = thread_blocks(team, self.shared_size, shared_bytes)

    def _lay_out_frame(self, layout: Layout, taped: Iterable[Buffer]) -> None:
        recalled = {view.buffer for view in views_of(chain(*layout.stages[BACKWARD]))}
        recalled &= {s.write.buffer for loop in layout.stages[FORWARD] for s in loop}
        for buffer in sorted(taped, key=lambda b: (b not in recalled, b.size % QUAD)):
            self.tape[buffer] = _aligned(self.frame_size, buffer)
            self.frame_size = self.tape[buffer] + buffer.size
            if buffer in recalled:
                self.recalled = self.frame_size
        self.frame_size += -self.frame_size % QUAD


def thread_blocks(team: Team, shared_size: int, shared_bytes: int) -> int:
    """How many thread blocks a multiprocessor can hold."""
    by_memory = (shared_bytes + RESERVED) // (4 * team.learners * shared_size + RESERVED)
    return max(1, min(by_memory, MOST_THREADS // (team.learners * team.threads), MOST_BLOCKS))


def phases(loops: Sequence[Loop]) -> list[list[Loop]]:
    """Each loop in the earliest phase that comes after all the loops that it must wait for."""
    found: list[list[Loop]] = []
    read: dict[Buffer, int] = {}  # the number of phases after which no loop so far reads it
    written: dict[Buffer, int] = {}
    for loop in loops:
        writes = {statement.write.buffer for statement in loop}
        reads = {view.buffer for statement in loop for view in statement.reads}
        phase = max(written.get(buffer, 0) for buffer in reads | writes)
        phase = max(phase, *(read.get(buffer, 0) for buffer in writes))
        if phase == len(found):
            found.append([])
        found[phase].append(loop)
        written |= dict.fromkeys(writes, phase + 1)
        read |= {buffer: max(phase + 1, read.get(buffer, 0)) for buffer in reads}
    return found


def _aligned(first: int, buffer: Buffer) -> int:
    return first + -first % QUAD if buffer.size >= QUAD else first


def _even_rows(loops: Iterable[Loop]) -> dict[Buffer, int]:
    """The row length of each matrix whose rows neighbouring threads read at once, if it is even.

    Those threads would queue for a bank of shared memory, so each row is padded by one number.
    """
    factors = [view for first, *_ in loops if first.op in CONTRACTIONS for view in first.reads[:2]]
    rows = [(view.buffer, view.strides[-2]) for view in factors if view.strides]
    return {buffer: length for buffer, length in rows if length > 0 and length % 2 == 0}
