"""Sums a step's weight gradients over a window, after the window instead of during it.

A weight's gradient is a sum of outer products, one a step. Taping the two thin factors and
multiplying once is far cheaper than building the outer product at every step. Summing is linear,
so it can pass through the additions, copies and masks that lie between product and weight.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from slotlab.engine.lanes.program import Buffer, Program, Statement, View


class Totals:
    def __init__(self, step: Sequence[Statement], varying: set[Buffer], window: int) -> None:
        self.program = Program()
        self._varying, self._window = varying, window
        self._writers: dict[Buffer, list[Statement]] = defaultdict(list)
        self._totals: dict[Buffer, Buffer] = {}
        # The elements a step must tape if a buffer's total is taken from its operands instead.
        self._deferred_cost: dict[Buffer, float] = defaultdict(float)
        for statement in step:
            self._writers[statement.write.buffer].append(statement)
            self._deferred_cost[statement.write.buffer] += self._cost(statement)

    def of(self, view: View) -> View:
        """The sum of `view` over the window's steps."""
        buffer = view.buffer
        if buffer not in self._varying:
            return view if view.number == 0 else self.program.apply("mul", view, self._window)
        if buffer not in self._totals:
            if self._deferred_cost.get(buffer, np.inf) < buffer.size:
                self._totals[buffer] = Buffer(buffer.size)
                for statement in self._writers[buffer]:
                    self._defer(statement, View(self._totals[buffer], statement.write.index))
            else:
                whole = View(buffer, np.arange(buffer.size)[:, None])
                self._totals[buffer] = self.program.contract("total", whole, View.of(1.0)).buffer
        return View(self._totals[buffer], view.index)

    def _summed_reads(self, statement: Statement) -> Sequence[int] | None:
        """If the statement is linear over time, which of its reads the sum passes to."""
        varies = [view.buffer in self._varying for view in statement.reads]
        match statement.op, varies:
            case ("copy" | "neg" | "add" | "sub", _):
                return range(len(varies))
            case ("mul" | "div", [True, False]):
                return [0]
            case ("mul", [False, True]):
                return [1]
            case ("where", [False, _, _]):
                return [1, 2]
        return None

    def _cost(self, statement: Statement) -> float:
        if (summed := self._summed_reads(statement)) is not None:
            buffers = {statement.reads[k].buffer for k in summed} & self._varying
            return sum(min(b.size, self._deferred_cost.get(b, np.inf)) for b in buffers)
        if statement.op in ("mul", "product"):
            return sum(view.buffer.size for view in statement.reads if view.buffer in self._varying)
        return np.inf

    def _defer(self, statement: Statement, write: View) -> None:
        op, reads = statement.op, statement.reads
        if (summed := self._summed_reads(statement)) is not None:
            reads = tuple(self.of(view) if k in summed else view for k, view in enumerate(reads))
        elif op == "mul":
            zero = View.of(0.0).broadcast(write.shape)
            op, reads = "total", (reads[0][..., None], reads[1][..., None], zero)
        else:
            op, reads = "total", (*reads[:2], self.of(reads[2]))
        self.program.statements.append(Statement(op, write, reads))
