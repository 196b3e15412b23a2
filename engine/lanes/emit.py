"""Writes a layout as LLVM IR.

The function is `advance(memory, population, cases, records, stride, first, last, windows)`.
It serves groups `first` to `last - 1`, of matrices that have room for `stride` groups. A group is
a vector of learners abreast, or one alone.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from slotlab.engine.lanes.access import Abreast, Alone
from slotlab.engine.lanes.arithmetic import PRIMITIVES, Arithmetic, Vector
from slotlab.engine.lanes.fusion import Loop, in_step
from slotlab.engine.lanes.layout import Layout
from slotlab.engine.lanes.loops import INT, Int, Loops
from slotlab.engine.lanes.memory import Memory
from slotlab.engine.lanes.native import Processor
from slotlab.engine.lanes.program import CONTRACTIONS, Shape, Statement, View
from slotlab.engine.lanes.schedule import Lowered

STRETCH = 32  # steps of a long window that every tile sums in turn, while they are in the cache


class Place(NamedTuple):
    """Of one vector in a loop nest."""

    at: tuple[Int, ...]
    width: int


def emit(lowered: Lowered, layout: Layout, processor: Processor) -> tuple[ir.Module, Memory]:
    memory, module = Memory(lowered, layout), ir.Module()
    unit = ir.FloatType() if layout.span > 1 else ir.VectorType(ir.FloatType(), processor.lanes)
    signature = ir.FunctionType(ir.VoidType(), [unit.as_pointer()] * 4 + [INT] * 4)
    function = ir.Function(module, signature, "body")
    for argument in function.args[:4]:
        argument.add_attribute("noalias")
    _Emitter(function, lowered, layout, memory, processor).groups()
    processor.wrap_flushing_denormals(function, "advance")
    return module, memory


class _Emitter(Loops):
    def __init__(
        self,
        function: ir.Function,
        lowered: Lowered,
        layout: Layout,
        memory: Memory,
        processor: Processor,
    ) -> None:
        super().__init__(ir.IRBuilder(function.append_basic_block()))
        self.arithmetic = Arithmetic(self.builder, processor.lanes)
        self.access = (Alone if layout.span > 1 else Abreast)(
            self, self.arithmetic, lowered, memory
        )
        self.layout, self.stored, self.registers = layout, memory.stored, processor.registers

    def groups(self) -> None:
        b, now, steps = self.builder, self.access, self.layout.window
        first, last, windows = b.function.args[5:]
        enter, before, forward, backward, after, leave = self.layout.stages
        with self.repeat(b.sub(last, first)) as group:
            now.group = b.add(first, group)
            self.stage(enter)
            with self.repeat(windows) as window:
                now.window_start = b.mul(window, INT(steps))
                self.stage(before)
                with self.repeat(steps) as now.step:
                    self.stage(forward)
                with self.repeat(steps) as from_last:
                    now.step = b.sub(INT(steps - 1), from_last)
                    self.stage(backward)
                now.step = INT(0)
                self.stage(after)
            now.window_start = INT(0)
            self.stage(leave)
        b.ret_void()

    def stage(self, loops: Sequence[Loop]) -> None:
        for loop in loops:
            if loop[0].op not in CONTRACTIONS:
                for place in self.every(loop[0].write.shape):
                    self.elementwise(loop, place)
            elif loop[0] in self.stored:
                self.contraction(loop[0])

    def every(self, shape: Shape) -> Iterator[Place]:
        """Each place is given inside its own loop nest: the whole vectors', and then the rest's."""
        for first, count, width in _cuts(shape[-1], self.layout.span):
            with self.nested([*shape[:-1], count]) as (*outer, turn):
                yield Place((*outer, self.linear(first, [(turn, width)])), width)

    def elementwise(self, loop: Loop, place: Place) -> None:
        held: list[tuple[View, Vector]] = []

        def value(view: View) -> Vector:
            for known, vector in reversed(held):
                if in_step(known, view):
                    return vector
            held.append((view, self.access.load(view, *place)))
            return held[-1][1]

        for statement in loop:
            result = PRIMITIVES[statement.op](self.arithmetic, *map(value, statement.reads))
            held.append((statement.write, result))
            if statement in self.stored:
                self.access.store(result, statement.write, *place)

    def contraction(self, statement: Statement) -> None:
        """Keep a tile of sums in registers. Terms add up in one order, whatever the tile."""
        write, *factors, start = (view[None] for view in (statement.write, *statement.reads))
        steps = self.layout.window if statement.op == "total" else 1
        if steps <= 2 * STRETCH:
            self.tiles(write, start, factors, INT(0) if steps > 1 else None, steps)
            return
        for place in self.every(write.shape):
            self.access.store(self.access.load(start, *place), write, *place)
        for first, count, size in _cuts(steps, STRETCH):
            with self.repeat(count) as stretch:
                self.tiles(write, write, factors, self.linear(first, [(stretch, size)]), size)

    def tiles(
        self, write: View, start: View, factors: Sequence[View], begin: Int, steps: int
    ) -> None:
        """Sum over these steps of the window or, with no `begin`, at the present one."""
        shape, span = write.shape, self.layout.span
        height, breadth = _tile(shape[-2], math.ceil(shape[-1] / span), self.registers)
        for down, across in itertools.product(
            _cuts(shape[-2], height), _cuts(shape[-1], breadth * span)
        ):
            with self.nested([*shape[:-2], down.times, across.times]) as (*outer, i, j):
                rows = [self.linear(down.first + k, [(i, down.size)]) for k in range(down.size)]
                columns = [
                    (self.linear(across.first + k, [(j, across.size)]), min(span, across.size - k))
                    for k in range(0, across.size, span)
                ]
                places = [Place((*outer, row, at), width) for row in rows for at, width in columns]
                sums = [self.access.load(start, *place) for place in places]
                sums = self.tile(factors, places, sums, begin, steps)
                for place, result in zip(places, sums, strict=True):
                    self.access.store(result, write, *place)

    def tile(
        self,
        factors: Sequence[View],
        places: Sequence[Place],
        sums: list[Vector],
        begin: Int,
        steps: int,
    ) -> list[Vector]:
        now, fma = self.access.step, self.arithmetic.fma
        moves = [[n > 1 for n in view.elements().shape] for view in factors]
        deep = [view.moved(np.moveaxis, -1, 0) for view in factors]

        def terms(k: Int, sums: list[Vector]) -> list[Vector]:
            loaded: dict[Any, Vector] = {}

            def factor(which: int, place: Place) -> Vector:
                key = (which, *map(id, itertools.compress(place.at, moves[which])))
                if key not in loaded:
                    loaded[key] = self.access.load(deep[which], (k, *place.at), place.width)
                return loaded[key]

            return [fma(factor(0, p), factor(1, p), s) for p, s in zip(places, sums, strict=True)]

        def one_step(step: Int, sums: list[Vector]) -> list[Vector]:
            self.access.step = now if begin is None else self.builder.add(begin, step)
            return self.fold(factors[0].shape[-1], sums, terms)

        sums = self.fold(steps, sums, one_step)
        self.access.step = now
        return sums


def _tile(rows: int, columns: int, registers: int) -> tuple[int, int]:
    """The largest tile that leaves registers for its operands, cut evenly."""

    def even(length: int, most: int) -> int:
        return math.ceil(length / math.ceil(length / most))

    if rows == 1:
        return 1, even(columns, 12)
    width = even(columns, 4 if registers > 16 else 3)
    return even(rows, min(12, (registers - 4) // width - 1)), width


class _Cut(NamedTuple):
    first: int
    times: int
    size: int


def _cuts(length: int, size: int) -> list[_Cut]:
    """The whole pieces along an axis, and then the remainder."""
    whole, rest = divmod(length, size)
    return [_Cut(0, whole, size)] * (whole > 0) + [_Cut(whole * size, 1, rest)] * (rest > 0)
