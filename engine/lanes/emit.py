"""The CPU's kernel, whose tiles are made of vectors.

The function is `advance(memory, population, cases, records, stride, first, last, windows)`.
It serves groups `first` to `last - 1`, of matrices that have room for `stride` groups. A group is
a vector of learners abreast, or one alone.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from llvmlite import ir

from slotlab.engine.lanes.access import Abreast, Access, Alone
from slotlab.engine.lanes.arithmetic import Arithmetic
from slotlab.engine.lanes.emitter import Emitter, Place, cuts
from slotlab.engine.lanes.fusion import Loop
from slotlab.engine.lanes.layout import Layout
from slotlab.engine.lanes.loops import INT, Loops
from slotlab.engine.lanes.memory import Memory
from slotlab.engine.lanes.native import Processor
from slotlab.engine.lanes.program import Shape, Statement, View
from slotlab.engine.lanes.schedule import Lowered

SLOW_OPS = ("exp", "expm1", "log", "log1p", "erf", "sigmoid", "tanh")
STRETCH = 32  # steps of a long window that every tile sums in turn, while they are in the cache


def emit(lowered: Lowered, layout: Layout, processor: Processor) -> tuple[ir.Module, Memory]:
    memory, module = Memory(lowered, layout), ir.Module()
    unit = ir.FloatType() if layout.span > 1 else ir.VectorType(ir.FloatType(), processor.lanes)
    signature = ir.FunctionType(ir.VoidType(), [unit.as_pointer()] * 4 + [INT] * 4)
    function = ir.Function(module, signature, "body")
    for argument in function.args[:4]:
        argument.add_attribute("noalias")
    loops = Loops(b := ir.IRBuilder(function.append_basic_block()))
    arithmetic = Arithmetic(b, processor.lanes)
    access = (Alone if layout.span > 1 else Abreast)(loops, arithmetic, lowered, memory)
    first, last, windows = function.args[5:]
    with loops.repeat(b.sub(last, first)) as group:
        access.group = b.add(first, group)
        _Vectors(access, layout, memory, processor.registers).windows(windows, INT(layout.window))
    b.ret_void()
    processor.wrap_flushing_denormals(function, "advance")
    return module, memory


class _Vectors(Emitter):
    def __init__(self, access: Access, layout: Layout, memory: Memory, registers: int) -> None:
        super().__init__(access, layout, memory.stored)
        self.registers = registers

    def elementwise_tiles(self, loop: Loop) -> Iterator[list[Place]]:
        """A function such as tanh is a long chain, so several elements take each one in turn."""
        shape = loop[0].write.shape
        together = self.registers // 4 if any(s.op in SLOW_OPS for s in loop) else 1
        breadth = _even(math.ceil(shape[-1] / self.layout.span), together)
        return self.tiling(shape, together // breadth, breadth)

    def contraction_tiles(self, write: View, factors: Sequence[View]) -> Iterator[list[Place]]:
        """The largest tile of sums that leaves registers for their operands."""
        if (1, *write.shape)[-2] == 1:  # each sum has its own stream of weights; more are slower
            return self.tiling(write.shape, 1, 6)
        columns = math.ceil(write.shape[-1] / self.layout.span)
        breadth = _even(columns, 4 if self.registers > 16 else 3)
        return self.tiling(write.shape, min(12, (self.registers - 4) // breadth - 1), breadth)

    def contraction(self, statement: Statement, steps: int) -> None:
        if steps <= 2 * STRETCH:
            super().contraction(statement, steps)
            return
        write, (*factors, start) = statement.write, statement.reads
        for places in self.tiling(write.shape):
            self.store(self.values(start, places, []), write, places)
        for first, count, size in cuts(steps, STRETCH):
            with self.loops.repeat(count) as stretch:
                self.sums(write, write, factors, self.loops.linear(first, [(stretch, size)]), size)

    def tiling(self, shape: Shape, height: int = 1, breadth: int = 1) -> Iterator[list[Place]]:
        """Tiles of at most `height` × `breadth` vectors."""
        span, linear, (*rest, down, along) = self.layout.span, self.loops.linear, (1, *shape)
        height, breadth = _even(down, height), _even(math.ceil(along / span), breadth) * span
        for rows, columns in itertools.product(cuts(down, height), cuts(along, breadth)):
            with self.loops.nested([*rest, rows.times, columns.times]) as (*outer, i, j):
                left = linear(columns.first, [(j, columns.size)])
                lines = [linear(rows.first + k, [(i, rows.size)]) for k in range(rows.size)]
                spans = [
                    (linear(k, [(left, 1)]), min(span, columns.size - k))
                    for k in range(0, columns.size, span)
                ]
                yield [Place((*outer, row, at)[1:], width) for row in lines for at, width in spans]


def _even(length: int, most: int) -> int:
    """The size of the fewest pieces, as nearly equal as they can be."""
    return math.ceil(length / math.ceil(length / most))
