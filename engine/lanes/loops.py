"""Counted loops and index arithmetic, in LLVM IR."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir

from slotlab.engine.lanes.arithmetic import Vector

INT = ir.IntType(64)
Int = Any  # an llvmlite integer


class Loops:
    def __init__(self, builder: ir.IRBuilder, integer: ir.IntType = INT) -> None:
        self.builder, self.integer = builder, integer

    def linear(self, constant: int, terms: Sequence[tuple[Int, int]]) -> Int:
        result = self.integer(constant)
        for index, factor in terms:
            if factor:
                scaled = self.builder.mul(index, self.integer(factor), flags=["nsw"])
                result = self.builder.add(scaled, result, flags=["nsw"])
        return result

    def fold(
        self, count: int, values: list[Vector], body: Callable[[Int, list[Vector]], list[Vector]]
    ) -> list[Vector]:
        """`for k in range(count): values = body(k, values)`."""
        if count == 1:
            return body(self.integer(0), values)
        entry = self.builder.block
        with self.repeat(count) as k:
            carried = [self.builder.phi(value.type) for value in values]
            results = body(k, carried)
            for phi, first, later in zip(carried, values, results, strict=True):
                phi.add_incoming(first, entry)
                phi.add_incoming(later, self.builder.block)
        return results

    def unrolled(
        self,
        count: int,
        at_once: int,
        values: list[Vector],
        body: Callable[[Int, list[Vector]], list[Vector]],
    ) -> list[Vector]:
        """As `fold`, with the body written out `at_once` times in each iteration."""
        if at_once == 1:
            return self.fold(count, values, body)

        def several(turn: Int, values: list[Vector]) -> list[Vector]:
            for k in range(at_once):
                values = body(self.linear(k, [(turn, at_once)]), values)
            return values

        if whole := count // at_once:
            values = self.fold(whole, values, several)
        for k in range(whole * at_once, count):
            values = body(self.integer(k), values)
        return values

    @contextlib.contextmanager
    def nested(self, shape: Sequence[int]) -> Iterator[list[Int]]:
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(self.repeat(count)) for count in shape]

    @contextlib.contextmanager
    def repeat(self, count: Int) -> Iterator[Int]:
        """A loop that runs at least once."""
        if isinstance(count, int) and count == 1:
            yield self.integer(0)
            return
        b = self.builder
        entry, top = b.block, b.append_basic_block()
        b.branch(top)
        b.position_at_end(top)
        index = b.phi(self.integer)
        index.add_incoming(self.integer(0), entry)
        yield index
        following = b.add(index, self.integer(1), flags=["nsw"])
        index.add_incoming(following, b.block)
        end = b.append_basic_block()
        limit = self.integer(count) if isinstance(count, int) else count
        b.cbranch(b.icmp_signed("<", following, limit), top, end)
        b.position_at_end(end)
