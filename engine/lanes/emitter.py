"""Writes a layout's loops as LLVM IR. The CPU and the GPU share this, and so the order of sums."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from slotlab.engine.lanes.access import Access
from slotlab.engine.lanes.arithmetic import PRIMITIVES, Vector
from slotlab.engine.lanes.fusion import Loop, in_step
from slotlab.engine.lanes.layout import AFTER, BACKWARD, BEFORE, ENTER, FORWARD, LEAVE, Layout
from slotlab.engine.lanes.loops import Int
from slotlab.engine.lanes.program import CONTRACTIONS, Statement, View


class Place(NamedTuple):
    """The position of one vector in a loop nest, and how many of its lanes are in use."""

    at: tuple[Int, ...]
    width: int


class Emitter(ABC):
    """Emits a schedule's loops. A subclass cuts them into tiles, and shares those out."""

    def __init__(self, access: Access, layout: Layout, stored: Collection[Statement]) -> None:
        self.access, self.layout, self.stored = access, layout, stored
        self.loops, self.builder, self.arithmetic = access.loops, access.builder, access.arithmetic

    @abstractmethod
    def elementwise_tiles(self, loop: Loop) -> Iterator[list[Place]]:
        """Yield each tile, with the builder inside that tile's loop nest."""

    @abstractmethod
    def contraction_tiles(self, write: View, factors: Sequence[View]) -> Iterator[list[Place]]:
        """As `elementwise_tiles`. A tile's sums are kept in registers."""

    def terms_at_once(self, tile: int) -> int:
        """How far to unroll the sums of a tile of this size. 1 leaves unrolling to LLVM."""
        return 1

    def windows(self, count: Int, spacing: Int) -> None:
        """The whole schedule, for one group. Windows begin `spacing` steps apart in the cases."""
        b, now, loops, steps = self.builder, self.access, self.loops, self.layout.window
        self.stage(ENTER)
        with loops.repeat(count) as window:
            now.window_start = b.mul(window, spacing)
            self.stage(BEFORE)
            with loops.repeat(steps) as now.step:
                self.stage(FORWARD)
            with loops.repeat(steps) as from_last:
                now.step = b.sub(loops.integer(steps - 1), from_last)
                self.stage(BACKWARD)
            now.step = loops.integer(0)
            self.stage(AFTER)
        now.window_start = loops.integer(0)
        self.stage(LEAVE)

    def stage(self, stage: int) -> None:
        for loop in self.layout.stages[stage]:
            self.loop(loop)

    def loop(self, loop: Loop) -> None:
        if loop[0].op not in CONTRACTIONS:
            self.elementwise(loop)
        elif loop[0] in self.stored:
            self.contraction(loop[0], self.layout.window if loop[0].op == "total" else 1)

    def elementwise(self, loop: Loop) -> None:
        for places in self.elementwise_tiles(loop):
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
        """A view's vectors: from registers if they are `held`, and otherwise from memory."""
        for known, vectors in reversed(held):
            if in_step(known, view):
                return vectors
        held.append((view, [self.access.load(view, *place) for place in places]))
        return held[-1][1]

    def store(self, vectors: Sequence[Vector], view: View, places: Sequence[Place]) -> None:
        for vector, place in zip(vectors, places, strict=True):
            self.access.store(vector, view, *place)

    def contraction(self, statement: Statement, steps: int) -> None:
        """Terms add up in one order, whatever the tile."""
        *factors, start = statement.reads
        begin = self.loops.integer(0) if steps > 1 else None
        self.sums(statement.write, start, factors, begin, steps)

    def sums(
        self, write: View, start: View, factors: Sequence[View], begin: Int, steps: int
    ) -> None:
        """Sum over these steps of the window or, with no `begin`, at the present one."""
        for places in self.contraction_tiles(write, factors):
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
        depth, at_once = factors[0].shape[-1], self.terms_at_once(len(places))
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
            return self.loops.unrolled(depth, at_once, sums, terms)

        sums = self.loops.unrolled(steps, max(1, at_once // depth), sums, one_step)
        self.access.step = now
        return sums


class Cut(NamedTuple):
    first: int
    times: int
    size: int


def cuts(length: int, size: int) -> list[Cut]:
    """The whole pieces along an axis, and then the remainder."""
    whole, rest = divmod(length, size)
    both = Cut(0, whole, size), Cut(whole * size, 1, rest)
    return [cut for cut in both if cut.times * cut.size]
