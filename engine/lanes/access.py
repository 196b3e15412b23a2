"""Reads and writes the vectors of a view. `Abreast` and `Alone` serve the two CPU layouts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from slotlab.engine.lanes.arithmetic import Arithmetic, Vector
from slotlab.engine.lanes.layout import pattern
from slotlab.engine.lanes.loops import INT, Int, Loops
from slotlab.engine.lanes.memory import Memory
from slotlab.engine.lanes.program import View
from slotlab.engine.lanes.schedule import Lowered

FLOAT, LANE = ir.FloatType(), ir.IntType(32)


class Access(ABC):
    """Emits the loads and stores of views. The emitter keeps `step` and `window_start` current."""

    def __init__(self, loops: Loops, arithmetic: Arithmetic) -> None:
        self.loops, self.arithmetic, self.builder = loops, arithmetic, loops.builder
        self.tables: dict[bytes, ir.GlobalVariable] = {}
        self.window_start = self.step = loops.integer(0)

    def load(self, view: View, at: Sequence[Int], width: int) -> Vector:
        """`width` is how many of the learner's elements are wanted, from `at` on."""
        if view.number is not None:
            return self.arithmetic.vector(view.number)
        return self._load(view, at, width)

    def store(self, value: Vector, view: View, at: Sequence[Int], width: int) -> None:
        self.builder.store(value, self._address(view, at))

    def _load(self, view: View, at: Sequence[Int], width: int) -> Vector:
        return self.builder.load(self._address(view, at))

    @abstractmethod
    def _address(self, view: View, at: Sequence[Int]) -> Any: ...

    def _element(self, view: View, at: Sequence[Int]) -> Int:
        """The element's offset in its buffer: by strides if the view has them, else by a table."""
        linear = self.loops.linear
        if view.strides is not None:
            return linear(int(view.index.flat[0]), list(zip(at, view.strides, strict=True)))
        index = np.ascontiguousarray(view.elements())
        if (key := index.tobytes()) not in self.tables:
            kind = ir.ArrayType(self.loops.integer, index.size)
            table = ir.GlobalVariable(self.builder.module, kind, f"table{len(self.tables)}")
            table.initializer = kind(index.ravel().tolist())
            table.global_constant, table.linkage = True, "private"
            self.tables[key] = table
        steps = [
            s // index.itemsize * (n > 1) for s, n in zip(index.strides, index.shape, strict=True)
        ]
        position = linear(0, list(zip(at, steps, strict=True)))
        return self.builder.load(self.builder.gep(self.tables[key], [INT(0), position]))


class Abreast(Access):
    """Memory is counted in vectors. An outside matrix is `[step, row, group of lanes]`."""

    def __init__(
        self, loops: Loops, arithmetic: Arithmetic, lowered: Lowered, memory: Memory
    ) -> None:
        super().__init__(loops, arithmetic)
        self.base, *matrices, self.stride = self.builder.function.args[:5]
        self.outside = dict(zip(lowered.outside, matrices, strict=True))
        self.memory, self.population, self.group = memory, lowered.population.buffer, INT(0)

    def _place(self, step: Int, rows: int, row: Int) -> Int:
        row = self.loops.linear(0, [(step, rows), (row, 1)])
        return self.builder.add(self.builder.mul(row, self.stride), self.group)

    def _address(self, view: View, at: Sequence[Int]) -> Any:
        b, buffer, memory = self.builder, view.buffer, self.memory
        element = self._element(view, at)
        if buffer in self.outside:
            step = INT(0) if buffer is self.population else b.add(self.window_start, self.step)
            place = self._place(step, buffer.size, element)
            return b.gep(self.outside[buffer], [place], inbounds=True)
        if buffer in memory.tape:
            first = memory.arena_size + memory.tape[buffer]
            start = self.loops.linear(first, [(self.step, memory.frame_size)])
        else:
            start = INT(memory.arena[buffer])
        return b.gep(b.gep(self.base, [start], inbounds=True), [element], inbounds=True)


class Alone(Abreast):
    """Memory is counted in numbers. An outside matrix is `[step, learner, row]`.

    A load may reach up to two vectors past its view. Lanes beyond `width` are never stored.
    """

    def store(self, value: Vector, view: View, at: Sequence[Int], width: int) -> None:
        b, offsets = self.builder, self._offsets(view, width)
        if offsets == list(range(width)):
            part = self._shuffled(value, offsets)
            b.store(part, b.bitcast(self._address(view, at), part.type.as_pointer()), align=4)
        else:
            for lane, address in enumerate(self._each(view, at, width)):
                b.store(b.extract_element(value, LANE(lane)), address)

    def _load(self, view: View, at: Sequence[Int], width: int) -> Vector:
        b, kind, offsets = self.builder, self.arithmetic.type, self._offsets(view, width)
        if offsets is None or (reach := max(offsets) - min(offsets)) >= 2 * kind.count:
            value = kind(None)
            for lane, address in enumerate(self._each(view, at, width)):
                value = b.insert_element(value, b.load(address), LANE(lane))
            return value
        first = b.gep(self._address(view, at), [INT(min(offsets))])
        if not reach:
            return self._shuffled(
                b.insert_element(kind(None), b.load(first), LANE(0)), [0] * kind.count
            )
        loaded = ir.VectorType(FLOAT, kind.count * (1 + reach // kind.count))
        value = b.load(b.bitcast(first, loaded.as_pointer()), align=4)
        picks = [offset - min(offsets) for offset in offsets]
        return self._shuffled(value, [*picks, *range(width, kind.count)])

    def _offsets(self, view: View, width: int) -> list[int] | None:
        offsets = pattern(view, self.arithmetic.type.count)
        return None if offsets is None else list(map(int, offsets[:width]))

    def _each(self, view: View, at: Sequence[Int], width: int) -> list[Any]:
        b = self.builder
        if (offsets := self._offsets(view, width)) is None:
            return [self._address(view, [*at[:-1], b.add(at[-1], INT(k))]) for k in range(width)]
        first = self._address(view, at)
        return [b.gep(first, [INT(offset)]) for offset in offsets]

    def _shuffled(self, value: Vector, picks: list[int]) -> Vector:
        return self.builder.shuffle_vector(value, value, ir.VectorType(LANE, len(picks))(picks))

    def _place(self, step: Int, rows: int, row: Int) -> Int:
        learner = self.builder.add(self.builder.mul(step, self.stride), self.group)
        return self.loops.linear(0, [(learner, rows), (row, 1)])
