"""Writes a schedule as LLVM IR.

The function is `advance(memory, population, cases, records, stride, first, last, windows)`.
It serves groups of lanes `first` to `last - 1`, in matrices whose rows are `stride` vectors long.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from slotlab.engine.lanes.arithmetic import PRIMITIVES, Arithmetic, Vector
from slotlab.engine.lanes.fusion import Loop, in_step
from slotlab.engine.lanes.memory import Memory
from slotlab.engine.lanes.native import Processor
from slotlab.engine.lanes.program import CONTRACTIONS, Shape, Statement, View
from slotlab.engine.lanes.schedule import Lowered, Schedule

INT = ir.IntType(64)
Int = Any  # an llvmlite integer
STRETCH = 32  # steps of a long window that every tile sums in turn, while they are in the cache


def emit(lowered: Lowered, schedule: Schedule, processor: Processor) -> tuple[ir.Module, Memory]:
    memory = Memory(lowered, schedule)
    module = ir.Module()
    pointer = ir.VectorType(ir.FloatType(), processor.lanes).as_pointer()
    function = ir.Function(
        module, ir.FunctionType(ir.VoidType(), [pointer] * 4 + [INT] * 4), "body"
    )
    for argument in function.args[:4]:
        argument.add_attribute("noalias")
    _Emitter(function, lowered, schedule.window, memory, processor).groups()
    processor.wrap_flushing_denormals(function, "advance")
    return module, memory


class _Emitter:
    def __init__(
        self,
        function: ir.Function,
        lowered: Lowered,
        window: int,
        memory: Memory,
        processor: Processor,
    ) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.arithmetic = Arithmetic(self.builder, processor.lanes)
        self.window, self.memory, self.registers = window, memory, processor.registers
        self.base, population, cases, records, self.stride, *self.bounds = function.args
        self.outside = {  # each matrix, and the rows that it holds for each step
            lowered.population.buffer: (population, 0),
            lowered.cases.buffer: (cases, lowered.cases.buffer.size),
            lowered.records.buffer: (records, lowered.records.buffer.size),
        }
        self.tables: dict[bytes, ir.GlobalVariable] = {}
        self.group = self.window_start = self.step = INT(0)

    def groups(self) -> None:
        b = self.builder
        first, last, windows = self.bounds
        enter, before, forward, backward, after, leave = self.memory.stages
        with self.repeat(b.sub(last, first)) as group:
            self.group = b.add(first, group)
            self.stage(enter)
            with self.repeat(windows) as window:
                self.window_start = b.mul(window, INT(self.window))
                self.stage(before)
                with self.repeat(self.window) as self.step:
                    self.stage(forward)
                with self.repeat(self.window) as from_last:
                    self.step = b.sub(INT(self.window - 1), from_last)
                    self.stage(backward)
                self.step = INT(0)
                self.stage(after)
            self.window_start = INT(0)
            self.stage(leave)
        b.ret_void()

    def stage(self, loops: Sequence[Loop]) -> None:
        for loop in loops:
            if loop[0].op in CONTRACTIONS:
                self.contraction(loop[0])
            else:
                self.elementwise(loop)

    def elementwise(self, loop: Loop) -> None:
        shape = _nest(loop)
        held: list[tuple[View, Vector]] = []

        def value(view: View) -> Vector:
            for known, vector in reversed(held):
                if in_step(known, view):
                    return vector
            held.append((view, self.load(view.moved(np.reshape, shape), at)))
            return held[-1][1]

        with self.nested(shape) as at:
            for statement in loop:
                result = PRIMITIVES[statement.op](self.arithmetic, *map(value, statement.reads))
                held.append((statement.write, result))
                if statement in self.memory.stored:
                    write = statement.write.moved(np.reshape, shape)
                    self.builder.store(result, self.address(write, at))

    def contraction(self, statement: Statement) -> None:
        """Keep a tile of sums in registers. Terms add up in one order, whatever the tile."""
        if statement not in self.memory.stored:
            return
        shape = (1, 1, *(n for n in statement.write.shape if n > 1))
        depth = statement.reads[0].shape[-1]
        write, start = (v.moved(np.reshape, shape) for v in (statement.write, statement.reads[2]))
        factors = [view.moved(np.reshape, (*shape, depth)) for view in statement.reads[:2]]
        steps = self.window if statement.op == "total" else 1
        if steps <= 2 * STRETCH:
            self.tiles(write, start, factors, INT(0) if steps > 1 else None, steps)
            return
        with self.nested(shape) as at:
            self.builder.store(self.load(start, at), self.address(write, at))
        for first, count, size in _cuts(steps, STRETCH):
            with self.repeat(count) as stretch:
                self.tiles(write, write, factors, self.linear(first, [(stretch, size)]), size)

    def tiles(
        self, write: View, start: View, factors: Sequence[View], begin: Int, steps: int
    ) -> None:
        """Sum over these steps of the window or, with no `begin`, at the present one."""
        shape = write.shape
        tile = _tile(shape[-2], shape[-1], self.registers)
        for cuts in itertools.product(*map(_cuts, shape[-2:], tile)):
            with self.nested([*shape[:-2], *(count for _, count, _ in cuts)]) as (*outer, i, j):
                rows, columns = (
                    [self.linear(first + k, [(index, size)]) for k in range(size)]
                    for index, (first, _, size) in zip((i, j), cuts, strict=True)
                )
                places = [(*outer, row, column) for row in rows for column in columns]
                sums = [self.load(start, at) for at in places]
                sums = self.tile(factors, places, sums, begin, steps)
                for at, result in zip(places, sums, strict=True):
                    self.builder.store(result, self.address(write, at))

    def tile(
        self,
        factors: Sequence[View],
        places: Sequence[Any],
        sums: list[Vector],
        begin: Int,
        steps: int,
    ) -> list[Vector]:
        now = self.step
        moves = [[n > 1 for n in view.elements().shape] for view in factors]

        def terms(k: Int, sums: list[Vector]) -> list[Vector]:
            loaded: dict[Any, Vector] = {}

            def factor(which: int, at: Any) -> Vector:
                key = (which, *map(id, itertools.compress(at, moves[which])))
                if key not in loaded:
                    loaded[key] = self.load(factors[which], (*at, k))
                return loaded[key]

            fma = self.arithmetic.fma
            return [
                fma(factor(0, at), factor(1, at), s) for at, s in zip(places, sums, strict=True)
            ]

        def one_step(step: Int, sums: list[Vector]) -> list[Vector]:
            self.step = now if begin is None else self.builder.add(begin, step)
            return self.fold(factors[0].shape[-1], sums, terms)

        sums = self.fold(steps, sums, one_step)
        self.step = now
        return sums

    def load(self, view: View, at: Sequence[Int]) -> Vector:
        if view.number is not None:
            return self.arithmetic.vector(view.number)
        return self.builder.load(self.address(view, at))

    def address(self, view: View, at: Sequence[Int]) -> Any:
        b, buffer, memory = self.builder, view.buffer, self.memory
        element = self.element(view, at)
        if buffer in self.outside:
            matrix, rows = self.outside[buffer]
            row = self.linear(0, [(self.window_start, rows), (self.step, rows), (element, 1)])
            return b.gep(matrix, [b.add(b.mul(row, self.stride), self.group)], inbounds=True)
        if buffer in memory.tape:
            start = self.linear(
                memory.arena_size + memory.tape[buffer], [(self.step, memory.frame_size)]
            )
        else:
            start = INT(memory.arena[buffer])
        return b.gep(b.gep(self.base, [start], inbounds=True), [element], inbounds=True)

    def element(self, view: View, at: Sequence[Int]) -> Int:
        """By strides where the view has them, and otherwise from a table."""
        if (strides := view.strides()) is not None:
            return self.linear(int(view.index.flat[0]), list(zip(at, strides, strict=True)))
        index = np.ascontiguousarray(view.elements())
        if (key := index.tobytes()) not in self.tables:
            kind = ir.ArrayType(INT, index.size)
            table = ir.GlobalVariable(self.builder.module, kind, f"table{len(self.tables)}")
            table.initializer = kind(index.ravel().tolist())
            table.global_constant, table.linkage = True, "private"
            self.tables[key] = table
        steps = [
            s // index.itemsize * (n > 1) for s, n in zip(index.strides, index.shape, strict=True)
        ]
        position = self.linear(0, list(zip(at, steps, strict=True)))
        return self.builder.load(self.builder.gep(self.tables[key], [INT(0), position]))

    def linear(self, constant: int, terms: Sequence[tuple[Int, int]]) -> Int:
        result = INT(constant)
        for index, factor in terms:
            if factor:
                scaled = self.builder.mul(index, INT(factor), flags=["nsw"])
                result = self.builder.add(scaled, result, flags=["nsw"])
        return result

    def fold(
        self, count: int, values: list[Vector], body: Callable[[Int, list[Vector]], list[Vector]]
    ) -> list[Vector]:
        """`for k in range(count): values = body(k, values)`."""
        if count == 1:
            return body(INT(0), values)
        entry = self.builder.block
        with self.repeat(count) as k:
            carried = [self.builder.phi(value.type) for value in values]
            results = body(k, carried)
            for phi, first, later in zip(carried, values, results, strict=True):
                phi.add_incoming(first, entry)
                phi.add_incoming(later, self.builder.block)
        return results

    @contextlib.contextmanager
    def nested(self, shape: Sequence[int]) -> Iterator[list[Int]]:
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(self.repeat(count)) for count in shape]

    @contextlib.contextmanager
    def repeat(self, count: Int) -> Iterator[Int]:
        """A loop that runs at least once."""
        if isinstance(count, int) and count == 1:
            yield INT(0)
            return
        b = self.builder
        entry, top = b.block, b.append_basic_block()
        b.branch(top)
        b.position_at_end(top)
        index = b.phi(INT)
        index.add_incoming(INT(0), entry)
        yield index
        following = b.add(index, INT(1), flags=["nsw"])
        index.add_incoming(following, b.block)
        end = b.append_basic_block()
        limit = INT(count) if isinstance(count, int) else count
        b.cbranch(b.icmp_signed("<", following, limit), top, end)
        b.position_at_end(end)


def _nest(loop: Loop) -> Shape:
    """The simplest loop nest in which the most views have strides."""
    views = [view for statement in loop for view in (statement.write, *statement.reads)]
    shapes = {tuple(n for n in view.shape if n > 1) for view in views} | {(views[0].index.size,)}

    def cost(shape: Shape) -> tuple[int, int, Shape]:
        return sum(v.moved(np.reshape, shape).strides() is None for v in views), len(shape), shape

    return min(shapes, key=cost)


def _tile(rows: int, columns: int, registers: int) -> tuple[int, int]:
    """The largest tile that leaves registers for its operands, cut evenly."""

    def even(length: int, most: int) -> int:
        return math.ceil(length / math.ceil(length / most))

    if rows == 1:
        return 1, even(columns, 12)
    width = even(columns, 4 if registers > 16 else 3)
    return even(rows, min(12, (registers - 4) // width - 1)), width


def _cuts(length: int, size: int) -> list[tuple[int, int, int]]:
    """The whole tiles along an axis and then the remainder, each as (first, count, size)."""
    whole, rest = divmod(length, size)
    return [(0, whole, size)] + [(whole * size, 1, rest)] * (rest > 0)
