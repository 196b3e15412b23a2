"""Writes a layout as LLVM IR.

The function is `advance(memory, population, cases, records, stride, first, last, windows)`.
It serves groups `first` to `last - 1`, of matrices that have room for `stride` groups. A group is
a vector of learners abreast, or one alone.
"""

import functools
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

LONG = ("exp", "expm1", "log", "log1p", "erf", "sigmoid", "tanh")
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
                self.elementwise(loop)
            elif loop[0] in self.stored:
                self.contraction(loop[0])

    def tiling(self, shape: Shape, height: int = 1, breadth: int = 1) -> Iterator[list[Place]]:
        """Tiles of at most so many vectors. Each is given inside its own loop nest."""
        span, (*rest, down, along) = self.layout.span, (1, *shape)
        height, breadth = _even(down, height), _even(math.ceil(along / span), breadth) * span
        for rows, columns in itertools.product(_cuts(down, height), _cuts(along, breadth)):
            with self.nested([*rest, rows.times, columns.times]) as (*outer, i, j):
                left = self.linear(columns.first, [(j, columns.size)])
                lines = [self.linear(rows.first + k, [(i, rows.size)]) for k in range(rows.size)]
                spans = [
                    (self.linear(k, [(left, 1)]), min(span, columns.size - k))
                    for k in range(0, columns.size, span)
                ]
                yield [Place((*outer, row, at)[1:], width) for row in lines for at, width in spans]

    def elementwise(self, loop: Loop) -> None:
        """A function such as tanh is a long chain, so several elements take each one in turn."""
        shape = loop[0].write.shape
        together = self.registers // 4 if any(s.op in LONG for s in loop) else 1
        breadth = _even(math.ceil(shape[-1] / self.layout.span), together)
        for places in self.tiling(shape, together // breadth, breadth):
            held: list[tuple[View, list[Vector]]] = []
            for statement in loop:
                operands = [self.values(view, places, held) for view in statement.reads]
                apply = functools.partial(PRIMITIVES[statement.op], self.arithmetic)
                held.append((statement.write, results := list(map(apply, *operands))))
                if statement in self.stored:
                    self.store(results, statement.write, places)

    def values(
        self, view: View, places: Sequence[Place], held: list[tuple[View, list[Vector]]]
    ) -> list[Vector]:
        """From registers if they are `held`, and otherwise from memory."""
        for known, vectors in reversed(held):
            if in_step(known, view):
                return vectors
        held.append((view, [self.access.load(view, *place) for place in places]))
        return held[-1][1]

    def store(self, vectors: Sequence[Vector], view: View, places: Sequence[Place]) -> None:
        for vector, place in zip(vectors, places, strict=True):
            self.access.store(vector, view, *place)

    def contraction(self, statement: Statement) -> None:
        """Keep a tile of sums in registers. Terms add up in one order, whatever the tile."""
        write, (*factors, start) = statement.write, statement.reads
        steps = self.layout.window if statement.op == "total" else 1
        if steps <= 2 * STRETCH:
            self.tiles(write, start, factors, INT(0) if steps > 1 else None, steps)
            return
        for places in self.tiling(write.shape):
            self.store(self.values(start, places, []), write, places)
        for first, count, size in _cuts(steps, STRETCH):
            with self.repeat(count) as stretch:
                self.tiles(write, write, factors, self.linear(first, [(stretch, size)]), size)

    def tiles(
        self, write: View, start: View, factors: Sequence[View], begin: Int, steps: int
    ) -> None:
        """Sum over these steps of the window or, with no `begin`, at the present one."""
        columns = math.ceil(write.shape[-1] / self.layout.span)
        rows = (1, *write.shape)[-2]
        for places in self.tiling(write.shape, *_tile(rows, columns, self.registers)):
            sums = self.tile(factors, places, self.values(start, places, []), begin, steps)
            self.store(sums, write, places)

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
    """The largest tile of sums that leaves registers for their operands."""
    if rows == 1:  # each sum has its own stream of weights, and more streams are slower
        return 1, 6
    breadth = _even(columns, 4 if registers > 16 else 3)
    return min(12, (registers - 4) // breadth - 1), breadth


def _even(length: int, most: int) -> int:
    """The size of the fewest pieces, as nearly equal as they can be."""
    return math.ceil(length / math.ceil(length / most))


class _Cut(NamedTuple):
    first: int
    times: int
    size: int


def _cuts(length: int, size: int) -> list[_Cut]:
    """The whole pieces along an axis, and then the remainder."""
    whole, rest = divmod(length, size)
    return [_Cut(0, whole, size)] * (whole > 0) + [_Cut(whole * size, 1, rest)] * (rest > 0)
