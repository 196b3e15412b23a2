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
from slotlab.engine.lanes.access import Access
from slotlab.engine.lanes.arithmetic import Arithmetic, Vector
from slotlab.engine.lanes.emitter import Cut, Emitter, Place, cuts
from slotlab.engine.lanes.fusion import Loop
from slotlab.engine.lanes.layout import BACKWARD, FORWARD, Layout
from slotlab.engine.lanes.loops import INT, Int
from slotlab.engine.lanes.program import Buffer, Shape, View
from slotlab.engine.lanes.schedule import Lowered

ARGUMENTS = [FLOAT.as_pointer()] * 4 + [INT] * 4
LARGEST_TILE, LONGEST_SIDE = 24, 8  # of the sums that a thread keeps in registers
LOAD_COST = 2  # in multiply-adds


def emit(target: Target, lowered: Lowered, layout: Layout, team: Team, places: Placement) -> None:
    b, loops = target.builder, target.loops
    learners, _, windows, spacing = (b.trunc(n, INT32) for n in target.function.args[4:8])
    access = _Access(target, lowered, team, places)
    groups = b.udiv(b.add(learners, INT32(team.learners - 1)), INT32(team.learners))
    later = b.sub(b.sub(groups, INT32(1)), target.block)
    with loops.repeat(b.add(b.udiv(later, target.blocks), INT32(1))) as turn:
        group = b.add(target.block, b.mul(turn, target.blocks))
        access.first_learner = b.mul(group, INT32(team.learners))
        _Threads(target, access, layout, learners).windows(windows, spacing)
    b.ret_void()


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
        return self._at(self.shared if self.places.whole_tape else self.memory, number)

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

    def __init__(self, target: Target, access: _Access, layout: Layout, learners: Int) -> None:
        super().__init__(access, layout, access.places.stored)
        self.target, self.team, self.learners = target, access.team, learners
        self.rank = INT32(0)  # of the thread, among its learner's
        self.next_rank = 0  # that has had no work in this phase
        self.stores: list[tuple[Any, ...]] = []

    def stage(self, stage: int) -> None:
        access = self.access
        self.seldom = {0: False, 1: stage not in (FORWARD, BACKWARD), 2: True}[self.team.opaque]
        access.in_frame = access.places.has_frame and stage in (FORWARD, BACKWARD)
        if stage == BACKWARD and access.in_frame and access.places.recalled:
            with self.phase():
                for places in self.tiling((access.places.recalled,), 1, self._run_of(access.places.recalled, 16)):
                    numbers = [self.builder.load(access.on_tape(*place.at)) for place in places]
                    for number, place in zip(numbers, places, strict=True):
                        self.builder.store(number, access.in_shared(*place.at))
        for loops in phases(self.layout.stages[stage]):
            with self.phase():
                for loop in loops:
                    self.loop(loop)

    @contextlib.contextmanager
    def phase(self) -> Iterator[None]:
        b, access, together = self.builder, self.access, INT32(self.team.learners)
        with self.target.phase(seldom=self.seldom) as thread:
            access.column = b.urem(thread, together)
            exists = b.icmp_unsigned("<", b.add(access.first_learner, access.column), self.learners)
            self.rank, self.exists, self.next_rank = b.udiv(thread, together), exists, 0
            with b.if_then(exists):
                yield

    def store(self, vectors: Sequence[Vector], view: View, places: Sequence[Place]) -> None:
        """It waits for the end of the tile, so that all of a tile's loads can be under way at once."""
        self.stores.append((vectors, view, places))

    def elementwise_tiles(self, loop: Loop) -> Iterator[list[Place]]:
        shape = loop[0].write.shape
        return self.tiling(shape, 1, min(shape[-1], self._run_of(math.prod(shape), 4)))

    def contraction_tiles(self, write: View, factors: Sequence[View]) -> Iterator[list[Place]]:
        """The tile with which the busiest thread has the least to do."""
        *rest, down, along = (1, *write.shape)
        moves = [[n > 1 for n in (1, *view.elements().shape)[-3:-1]] for view in factors]

        def cost(tile: tuple[int, int]) -> int:
            total = 0
            for rows, columns in itertools.product(cuts(down, tile[0]), cuts(along, tile[1])):
                sides, tiles = (rows.size, columns.size), rows.times * columns.times
                loads = sum(math.prod(itertools.compress(sides, each)) for each in moves)
                turns = math.ceil(math.prod(rest) * tiles / self.team.threads)
                total += turns * (math.prod(sides) + LOAD_COST * loads)
            return total

        sides = (range(1, 1 + min(LONGEST_SIDE, length)) for length in (down, along))
        tiles = [(h, w) for h, w in itertools.product(*sides) if h * w <= LARGEST_TILE]
        return self.tiling(write.shape, *min(tiles, key=cost))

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

    def _run_of(self, elements: int, most: int) -> int:
        """How many elements a thread takes at once: a divisor, which costs no further turn."""
        threads = self.team.threads
        turns = math.ceil(elements / threads)
        return max(
            n
            for n in range(1, most + 1)
            if elements % n == 0 and n * math.ceil(elements / (n * threads)) <= turns
        )
