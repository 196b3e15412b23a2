"""The GPU's kernel, whose tiles go to the threads of a thread block.

Its arguments are `(memory, population, cases, records, learners, row_length, windows, spacing)`.
The population is `[learner, row]`, and the cases and records are `[step, row, learner]`. Each
thread block has its own part of `memory`, and serves one group of learners after another.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from slotlab.engine.cuda.access import ThreadAccess
from slotlab.engine.cuda.plan import WARP, Placement, Team, phases
from slotlab.engine.cuda.targets import FLOAT, INT32, Target
from slotlab.engine.cuda.tiles import contraction_tile, run_length
from slotlab.engine.lanes.arithmetic import Vector
from slotlab.engine.lanes.emitter import Cut, Emitter, Place, cuts
from slotlab.engine.lanes.fusion import Loop
from slotlab.engine.lanes.layout import BACKWARD, FORWARD, Layout
from slotlab.engine.lanes.loops import INT, Int
from slotlab.engine.lanes.program import Shape, View
from slotlab.engine.lanes.schedule import Lowered

ARGUMENTS = [FLOAT.as_pointer()] * 4 + [INT] * 4
LOADS_AT_ONCE, RECALLED_AT_ONCE, ELEMENTS_AT_ONCE = 64, 12, 4  # per thread


def emit(
    kind: type[Target], lowered: Lowered, layout: Layout, team: Team, places: Placement
) -> Target:
    target = kind(ARGUMENTS, team.learners * team.threads, places.resident)
    b, loops = target.builder, target.loops
    learners, _, windows, spacing = (b.trunc(n, INT32) for n in target.function.args[4:8])
    steps = b.add(b.mul(b.sub(windows, INT32(1)), spacing), INT32(layout.window))
    access = ThreadAccess(target, lowered, team, places)
    groups = b.udiv(b.add(learners, INT32(team.learners - 1)), INT32(team.learners))
    later = b.sub(b.sub(groups, INT32(1)), target.block)
    with loops.repeat(b.add(b.udiv(later, target.blocks), INT32(1))) as turn:
        group = b.add(target.block, b.mul(turn, target.blocks))
        access.first_learner = b.mul(group, INT32(team.learners))
        _Threads(target, access, layout, learners, steps).windows(windows, spacing)
    b.ret_void()
    return target


class _Threads(Emitter):
    access: ThreadAccess

    def __init__(
        self, target: Target, access: ThreadAccess, layout: Layout, learners: Int, steps: Int
    ) -> None:
        """`steps` is the length of the cases."""
        super().__init__(access, layout, access.places.stored)
        self.target, self.team, self.learners, self.steps = target, access.team, learners, steps
        self.rank = INT32(0)  # the thread's number among its learner's threads
        self.next_rank = 0  # the first rank that has had no work in this phase
        self.stores: list[tuple[Any, ...]] = []

    def stage(self, stage: int) -> None:
        access, stepwise = self.access, stage in (FORWARD, BACKWARD)
        access.in_frame = access.places.has_frame and stepwise
        if stage == BACKWARD and access.in_frame and access.places.recalled:
            with self.phase(stepwise):
                self.recall_frame()
        for k, loops in enumerate(phases(self.layout.stages[stage])):
            with self.phase(stepwise):
                if k == 0:
                    self.prefetch(stage)
                for loop in loops:
                    self.loop(loop)

    @contextlib.contextmanager
    def phase(self, stepwise: bool) -> Iterator[None]:
        """A thread that has no learner, in the last group, only waits at the barriers."""
        b, access, together = self.builder, self.access, INT32(self.team.learners)
        with self.target.phase(seldom=not stepwise) as thread:
            access.column = b.urem(thread, together)
            exists = b.icmp_unsigned("<", b.add(access.first_learner, access.column), self.learners)
            self.rank, self.next_rank = b.udiv(thread, together), 0
            with b.if_then(exists):
                yield

    def prefetch(self, stage: int) -> None:
        """Prefetch the next step's case, or its frame of the tape, from global memory."""
        b, access, now = self.builder, self.access, self.access.step
        if stage == FORWARD:
            following = b.add(now, INT32(1))
            exists = b.icmp_signed("<", b.add(access.window_start, following), self.steps)
            access.step = b.select(exists, following, now)
            with self.shared_out([access.cases.size]) as (row,):
                self.target.prefetch(access.in_cases(row))
        elif stage == BACKWARD and access.places.recalled:
            access.step = b.select(b.icmp_signed(">", now, INT32(0)), b.sub(now, INT32(1)), now)
            with self.shared_out([access.places.recalled]) as (number,):
                self.target.prefetch(access.on_tape(number))
        access.step, self.next_rank = now, 0

    def recall_frame(self) -> None:
        """Copy a step's frame into shared memory. A thread past its end reads the last number."""
        b, access, threads = self.builder, self.access, self.team.threads
        size = access.places.recalled
        at_once = min(RECALLED_AT_ONCE, math.ceil(size / threads))
        with self.loops.repeat(math.ceil(size / (at_once * threads))) as turn:
            first = self.loops.linear(0, [(turn, at_once * threads), (self.rank, 1)])
            loaded = []
            for number in (self.loops.linear(k * threads, [(first, 1)]) for k in range(at_once)):
                inside = b.icmp_unsigned("<", number, INT32(size))
                value = b.load(access.on_tape(b.select(inside, number, INT32(size - 1))))
                loaded.append((number, inside, value))
            for number, inside, value in loaded:
                with b.if_then(inside):
                    b.store(value, access.in_shared(number))

    def store(self, vectors: Sequence[Vector], view: View, places: Sequence[Place]) -> None:
        """Defer the store to the end of the tile, so that all the tile's loads can overlap."""
        self.stores.append((vectors, view, places))

    def elementwise_tiles(self, loop: Loop) -> Iterator[list[Place]]:
        shape = loop[0].write.shape
        return self.tiling(shape, 1, run_length(shape, self.team.threads, ELEMENTS_AT_ONCE))

    def contraction_tiles(self, write: View, factors: Sequence[View]) -> Iterator[list[Place]]:
        height, breadth, _ = contraction_tile(write, factors, self.team.threads)
        return self.tiling(write.shape, height, breadth)

    def terms_at_once(self, tile: int) -> int:
        """A thread does not wait for a load until it needs the value, so many can be under way."""
        terms = LOADS_AT_ONCE // math.ceil(2 * math.sqrt(tile))
        return terms - terms % 4 or terms

    def tiling(self, shape: Shape, height: int, breadth: int) -> Iterator[list[Place]]:
        """A tile's elements lie far apart, so that neighbouring threads have neighbouring ones."""
        *rest, down, along = (1, *shape)
        for rows, columns in itertools.product(cuts(down, height), cuts(along, breadth)):
            with self.shared_out([*rest, rows.times, columns.times]) as (*outer, i, j):
                lines, places = self._spread(rows, i), self._spread(columns, j)
                yield [Place((*outer, row, at)[1:], 1) for row in lines for at in places]
                while self.stores:
                    super().store(*self.stores.pop(0))

    @contextlib.contextmanager
    def shared_out(self, shape: Sequence[int]) -> Iterator[list[Int]]:
        """A loop nest whose iterations go to the learner's threads in rotation."""
        b, threads, count = self.builder, self.team.threads, math.prod(shape)
        in_warp = max(1, WARP // self.team.learners)  # another loop's threads would only diverge
        first = self.next_rank if self.next_rank + count <= threads else 0
        self.next_rank = first + math.ceil(count / in_warp) * in_warp
        with self.loops.repeat(math.ceil(count / threads)) as turn:
            item = self.loops.linear(-first, [(turn, threads), (self.rank, 1)])
            within = b.icmp_unsigned("<", item, INT32(count))
            with b.if_then(within) if count % threads else contextlib.nullcontext():
                at = []
                for length in reversed(shape):
                    at.append(b.urem(item, INT32(length)))
                    item = b.udiv(item, INT32(length))
                yield at[::-1]

    def _spread(self, cut: Cut, tile: Int) -> list[Int]:
        return [self.loops.linear(cut.first + k * cut.times, [(tile, 1)]) for k in range(cut.size)]
