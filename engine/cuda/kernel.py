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

from llvmlite import ir

from slotlab.engine.cuda.plan import WARP, Placement, Team, phases
from slotlab.engine.cuda.targets import FLOAT, INT32, Target
from slotlab.engine.cuda.tiles import contraction_tile, run_length
from slotlab.engine.lanes.access import Access
from slotlab.engine.lanes.arithmetic import Arithmetic, Vector
from slotlab.engine.lanes.emitter import Cut, Emitter, Place, cuts
from slotlab.engine.lanes.fusion import Loop
from slotlab.engine.lanes.layout import BACKWARD, FORWARD, Layout
from slotlab.engine.lanes.loops import INT, Int
from slotlab.engine.lanes.program import Buffer, Shape, View
from slotlab.engine.lanes.schedule import Lowered

ARGUMENTS = [FLOAT.as_pointer()] * 4 + [INT] * 4
RECALLED_AT_ONCE = 12


def emit(
    kind: type[Target], lowered: Lowered, layout: Layout, team: Team, places: Placement
) -> Target:
    target = kind(ARGUMENTS, team.learners * team.threads, places.resident)
    b, loops = target.builder, target.loops
    learners, _, windows, spacing = (b.trunc(n, INT32) for n in target.function.args[4:8])
    steps = b.add(b.mul(b.sub(windows, INT32(1)), spacing), INT32(layout.window))
    access = _Access(target, lowered, team, places)
    groups = b.udiv(b.add(learners, INT32(team.learners - 1)), INT32(team.learners))
    later = b.sub(b.sub(groups, INT32(1)), target.block)
    with loops.repeat(b.add(b.udiv(later, target.blocks), INT32(1))) as turn:
        group = b.add(target.block, b.mul(turn, target.blocks))
        access.first_learner = b.mul(group, INT32(team.learners))
        _Threads(target, access, layout, learners, steps).windows(windows, spacing)
    b.ret_void()
    return target


def _linear(value: Int, factor: int) -> tuple[int, list[tuple[Int, int]]]:
    """`value * factor`, as a constant and a sum of multiples. It undoes `Loops.linear`."""
    if isinstance(value, ir.Constant):
        return value.constant * factor, []
    if value.opname == "add":
        (first, left), (second, right) = (_linear(part, factor) for part in value.operands)
        return first + second, right + left
    if value.opname == "mul" and isinstance(value.operands[1], ir.Constant):
        return _linear(value.operands[0], factor * value.operands[1].constant)
    return 0, [(value, factor)]


class _Access(Access):
    def __init__(self, target: Target, lowered: Lowered, team: Team, places: Placement) -> None:
        super().__init__(target.loops, Arithmetic(target.builder, 1))
        b, (memory, *matrices) = self.builder, target.function.args[:4]
        self.learners, self.row_length = target.function.args[4:6]
        self.team, self.places, self.population = team, places, lowered.population.buffer
        self.cases = lowered.cases.buffer
        self.outside = dict(zip(lowered.outside, matrices, strict=True))
        self.shared = target.shared_memory(places.shared_size * team.learners)
        first = b.mul(b.zext(target.block, INT), INT(places.global_size * team.learners))
        self.memory = b.gep(memory, [first], inbounds=True)
        self.constants: dict[Buffer, Any] = {}
        self.first_learner = self.column = INT32(0)  # `column` is the learner's within its group
        self.in_frame = False  # whether the shared frame holds the step that is being read

    def store(self, value: Vector, view: View, at: Sequence[Int], width: int) -> None:
        number = self.builder.extract_element(value, INT32(0))
        self.builder.store(number, self._address(view, at))
        if self.in_frame and view.buffer in self.places.tape:
            self.builder.store(number, self.on_tape(self._in_frame(view, at)))

    def in_shared(self, number: Int) -> Any:
        return self._at(self.shared, number)

    def on_tape(self, number: Int) -> Any:
        number = self.loops.linear(0, [(self.step, self.places.frame_size), (number, 1)])
        return self._at(self.memory, number)

    def _load(self, view: View, at: Sequence[Int], width: int) -> Vector:
        number = self.builder.load(self._address(view, at))
        return self.builder.insert_element(self.arithmetic.type(None), number, INT32(0))

    def _address(self, view: View, at: Sequence[Int]) -> Any:
        buffer, places, linear = view.buffer, self.places, self.loops.linear
        if buffer in self.outside:
            return self._outside(buffer, self._element(view, at))
        if buffer.constant is not None:
            return self.builder.gep(self._constant(buffer), [self._element(view, at)])
        if buffer in places.tape:
            return (self.in_shared if self.in_frame else self.on_tape)(self._in_frame(view, at))
        if buffer in places.shared:
            return self.in_shared(linear(places.shared[buffer], [(self._padded(view, at), 1)]))
        return self._at(self.memory, linear(places.arena[buffer], [(self._element(view, at), 1)]))

    def _at(self, memory: Any, number: Int) -> Any:
        """Term by term, so that constant terms end up in the load or the store itself."""
        b, (constant, terms) = self.builder, _linear(number, self.team.learners)
        address = b.gep(memory, [self.column])
        for value, factor in terms:
            address = b.gep(address, [b.mul(value, INT32(factor), flags=["nsw"])])
        return b.gep(address, [INT32(constant)])

    def _in_frame(self, view: View, at: Sequence[Int]) -> Int:
        return self.loops.linear(self.places.tape[view.buffer], [(self._element(view, at), 1)])

    def _padded(self, view: View, at: Sequence[Int]) -> Int:
        if not (row := self.places.rows.get(view.buffer)):
            return self._element(view, at)
        index = view.elements()
        padded = View(view.buffer, index + index // row).broadcast(view.shape)
        if padded.strides is not None or view.strides is None:
            return self._element(padded, at)
        element = self._element(view, at)
        return self.builder.add(element, self.builder.udiv(element, INT32(row)), flags=["nsw"])

    def _outside(self, buffer: Buffer, row: Int) -> Any:
        b = self.builder
        learner, row = b.zext(b.add(self.first_learner, self.column), INT), b.sext(row, INT)
        if buffer is self.population:
            place = b.add(b.mul(learner, self.row_length), row)
        else:
            step = b.zext(b.add(self.window_start, self.step), INT)
            place = b.add(b.mul(b.add(b.mul(step, INT(buffer.size)), row), self.learners), learner)
        return b.gep(self.outside[buffer], [place], inbounds=True)

    def _constant(self, buffer: Buffer) -> Any:
        """All learners share it."""
        if buffer not in self.constants:
            assert buffer.constant is not None
            content = bytearray(buffer.constant.tobytes())
            kind = ir.ArrayType(ir.IntType(8), len(content))
            table = ir.GlobalVariable(self.builder.module, kind, f"constant{len(self.constants)}")
            table.initializer, table.align = kind(content), 4
            table.global_constant, table.linkage = True, "private"
            self.constants[buffer] = table.bitcast(FLOAT.as_pointer())
        return self.constants[buffer]


class _Threads(Emitter):
    access: _Access

    def __init__(
        self, target: Target, access: _Access, layout: Layout, learners: Int, steps: Int
    ) -> None:
        super().__init__(access, layout, access.places.stored)
        self.target, self.team, self.learners, self.steps = target, access.team, learners, steps
        self.rank = INT32(0)  # of the thread, among its learner's
        self.next_rank = 0  # that has had no work in this phase
        self.stores: list[tuple[Any, ...]] = []

    def stage(self, stage: int) -> None:
        access = self.access
        self.seldom = {0: False, 1: stage not in (FORWARD, BACKWARD), 2: True}[self.team.opaque]
        access.in_frame = access.places.has_frame and stage in (FORWARD, BACKWARD)
        if stage == BACKWARD and access.in_frame and access.places.recalled:
            self.recall_frame()
        for k, loops in enumerate(phases(self.layout.stages[stage])):
            with self.phase():
                if k == 0:
                    self.prefetch(stage)
                for loop in loops:
                    self.loop(loop)

    def prefetch(self, stage: int) -> None:
        """What the next step will read from global memory."""
        b, access, now = self.builder, self.access, self.access.step
        if stage == FORWARD and self.team.prefetch & 1:
            following = b.add(now, INT32(1))
            exists = b.icmp_signed("<", b.add(access.window_start, following), self.steps)
            access.step = b.select(exists, following, now)
            with self.shared_out([access.cases.size]) as (row,):
                self.target.prefetch(access._outside(access.cases, row))
        if stage == BACKWARD and self.team.prefetch & 2 and access.places.recalled:
            access.step = b.select(b.icmp_signed(">", now, INT32(0)), b.sub(now, INT32(1)), now)
            with self.shared_out([access.places.recalled]) as (number,):
                self.target.prefetch(access.on_tape(number))
        access.step, self.next_rank = now, 0

    def recall_frame(self) -> None:
        """Copy a step's frame into shared memory, with many loads under way at once."""
        b, access, size, threads = (
            self.builder,
            self.access,
            self.access.places.recalled,
            self.team.threads,
        )
        at_once = min(RECALLED_AT_ONCE, math.ceil(size / threads))
        with self.phase(), self.loops.repeat(math.ceil(size / (at_once * threads))) as turn:
            first = self.loops.linear(0, [(turn, at_once * threads), (self.rank, 1)])
            numbers = [self.loops.linear(k * threads, [(first, 1)]) for k in range(at_once)]
            if size % (at_once * threads):  # a thread that is past the end reads the last again
                inside = [b.icmp_unsigned("<", n, INT32(size)) for n in numbers]
                read = [
                    b.select(i, n, INT32(size - 1)) for i, n in zip(inside, numbers, strict=True)
                ]
            else:
                inside, read = [ir.IntType(1)(1)] * at_once, numbers
            values = [b.load(access.on_tape(number)) for number in read]
            for value, number, wanted in zip(values, numbers, inside, strict=True):
                with b.if_then(wanted):
                    b.store(value, access.in_shared(number))

    @contextlib.contextmanager
    def phase(self) -> Iterator[None]:
        b, access, together = self.builder, self.access, INT32(self.team.learners)
        with self.target.phase(seldom=self.seldom) as thread:
            access.column = b.urem(thread, together)
            exists = b.icmp_unsigned("<", b.add(access.first_learner, access.column), self.learners)
            self.rank, self.next_rank = b.udiv(thread, together), 0
            with b.if_then(exists):
                yield

    def store(self, vectors: Sequence[Vector], view: View, places: Sequence[Place]) -> None:
        """It waits for the end of the tile, so that all the tile's loads can overlap."""
        self.stores.append((vectors, view, places))

    def elementwise_tiles(self, loop: Loop) -> Iterator[list[Place]]:
        shape = loop[0].write.shape
        return self.tiling(shape, 1, run_length(shape, self.team.threads, 4))

    def contraction_tiles(self, write: View, factors: Sequence[View]) -> Iterator[list[Place]]:
        height, breadth, _ = contraction_tile(write, factors, self.team.threads)
        return self.tiling(write.shape, height, breadth)

    def terms_at_once(self, tile: int) -> int:
        """A thread does not wait for a load until it needs the value, so many can be under way."""
        terms = self.team.loads // math.ceil(2 * math.sqrt(tile))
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
        """A loop nest whose turns go to the learner's threads in rotation."""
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
