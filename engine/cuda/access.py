"""Where a thread finds each element: in shared memory, in global memory, or in a constant."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from slotlab.engine.cuda.plan import Placement, Team
from slotlab.engine.cuda.targets import FLOAT, INT32, Target
from slotlab.engine.lanes.access import Access
from slotlab.engine.lanes.arithmetic import Arithmetic, Vector
from slotlab.engine.lanes.loops import INT, Int
from slotlab.engine.lanes.program import Buffer, View
from slotlab.engine.lanes.schedule import Lowered


class ThreadAccess(Access):
    """Loads and stores of one thread, whose vector is one number. A taped number is stored
    both on the tape and in the shared frame.
    """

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

    def in_cases(self, row: Int) -> Any:
        return self._outside(self.cases, row)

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
        """An address, built term by term so that constants fold into the load or the store."""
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
        """The address of a constant buffer, which all learners share."""
        if buffer not in self.constants:
            assert buffer.constant is not None
            content = bytearray(buffer.constant.tobytes())
            kind = ir.ArrayType(ir.IntType(8), len(content))
            table = ir.GlobalVariable(self.builder.module, kind, f"constant{len(self.constants)}")
            table.initializer, table.align = kind(content), 4
            table.global_constant, table.linkage = True, "private"
            self.constants[buffer] = table.bitcast(FLOAT.as_pointer())
        return self.constants[buffer]


def _linear(value: Int, factor: int) -> tuple[int, list[tuple[Int, int]]]:
    """`value * factor`, as a constant and a sum of multiples. This undoes `Loops.linear`."""
    if isinstance(value, ir.Constant):
        return value.constant * factor, []
    if value.opname == "add":
        (first, left), (second, right) = (_linear(part, factor) for part in value.operands)
        return first + second, right + left
    if value.opname == "mul" and isinstance(value.operands[1], ir.Constant):
        return _linear(value.operands[0], factor * value.operands[1].constant)
    return 0, [(value, factor)]
