"""The intermediate representation between torch's graph and machine code.

A value is a `View`: a buffer, and for each position the element of that buffer which it names.
Reshaping, slicing and broadcasting only rearrange that index, so they cost nothing at run time.
All numbers are float32; truth values are 0 and 1.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Index = NDArray[np.int64]
Shape = tuple[int, ...]

CONTRACTIONS = ("product", "total")


@dataclass(eq=False)
class Buffer:
    size: int
    constant: NDArray[np.float32] | None = None


@dataclass(frozen=True, eq=False)
class View:
    buffer: Buffer
    index: Index

    @staticmethod
    def new(shape: Sequence[int]) -> "View":
        size = math.prod(shape)
        return View(Buffer(size), np.arange(size).reshape(shape))

    @staticmethod
    def of(numbers: ArrayLike) -> "View":
        """A constant."""
        array = np.asarray(numbers, np.float32)
        values, index = np.unique(array, return_inverse=True)
        if len(values) > 1:  # in their own order, so that strides can reach them
            values, index = array.ravel(), np.arange(array.size)
        return View(Buffer(len(values), values), index.reshape(array.shape))

    @property
    def shape(self) -> Shape:
        return self.index.shape

    @property
    def number(self) -> float | None:
        """The one number at every position, if there is one."""
        constant = self.buffer.constant
        return float(constant[0]) if constant is not None and len(constant) == 1 else None

    def __getitem__(self, where: Any) -> "View":
        return View(self.buffer, np.asarray(self.index[where]))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling would otherwise write out every broadcast repeat."""
        return _unpickled, (self.buffer, self.elements(), self.shape)

    def moved(self, rearrange: Callable[..., Any], *args: Any) -> "View":
        """The view after a numpy rearrangement, such as `np.moveaxis`."""
        return View(self.buffer, np.asarray(rearrange(self.index, *args)))

    def broadcast(self, shape: Sequence[int]) -> "View":
        return self.moved(np.broadcast_to, shape)

    def elements(self) -> Index:
        """The index without its broadcast repeats."""
        keep = tuple(slice(None) if stride else slice(1) for stride in self.index.strides)
        return np.asarray(self.index[keep])

    @functools.cached_property
    def strides(self) -> Shape | None:
        """How far the element moves along each axis, if it moves evenly."""
        index = self.elements()
        steps = [np.diff(index, axis=axis) for axis in range(index.ndim)]
        if any(step.size and (step != step.flat[0]).any() for step in steps):
            return None
        return tuple(int(step.flat[0]) if step.size else 0 for step in steps)


def _unpickled(buffer: Buffer, elements: Index, shape: Shape) -> View:
    return View(buffer, elements).broadcast(shape)


@dataclass(frozen=True, eq=False)
class Statement:
    """`write = op(*reads)`, position by position.

    The contractions read `(a, b, start)`, where `a` and `b` have one more axis than `write`.
    A `product` adds `a * b` along that axis to `start`; a `total` also adds over a window's steps.
    """

    op: str
    write: View
    reads: tuple[View, ...]


def copy(to: View, value: View) -> Statement:
    return Statement("copy", to, (value.broadcast(to.shape),))


def bounding_box(mask: NDArray[np.bool_]) -> tuple[slice, ...]:
    return tuple(slice(at.min(), at.max() + 1) for at in np.nonzero(mask)) if mask.ndim else ()


class Program:
    """Statements in an order in which they can run. Each element is written once."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []

    def apply(self, op: str, *operands: View | float) -> View:
        views = [x if isinstance(x, View) else View.of(x) for x in operands]
        shape = np.broadcast_shapes(*(view.shape for view in views))
        reads = tuple(view.broadcast(shape) for view in views)
        neutral = {"add": 0.0, "sub": 0.0, "mul": 1.0, "div": 1.0}.get(op)
        if neutral is not None and reads[1].number == neutral:
            return reads[0]
        if op in ("add", "mul") and reads[0].number == neutral:
            return reads[1]
        return self._append(op, shape, reads)

    def contract(self, op: str, a: View, b: View, start: View | float = 0.0) -> View:
        shape = np.broadcast_shapes(a.shape, b.shape)
        start = start if isinstance(start, View) else View.of(start)
        if op == "product" and shape[-1] == 1:
            return self.apply("add", self.apply("mul", a[..., 0], b[..., 0]), start)
        reads = (a.broadcast(shape), b.broadcast(shape), start.broadcast(shape[:-1]))
        return self._append(op, shape[:-1], reads)

    def reduce(self, op: str, x: View, axes: Sequence[int]) -> View:
        """Combine along `axes` by repeated halving, which needs no primitive of its own."""
        kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        x = x.moved(np.transpose, [*axes, *kept])
        x = x.moved(np.reshape, (-1, *x.shape[len(axes) :]))
        odd = []
        while (length := x.shape[0]) > 1:
            half = length // 2
            if length % 2:
                odd.append(x[-1])
            x = self.apply(op, x[:half], x[half : 2 * half])
        x = x[0]
        for rest in odd:
            x = self.apply(op, x, rest)
        return x

    def assemble(self, sources: Sequence[View], picks: Index) -> View:
        """The view whose positions hold elements `picks` of the sources, laid end to end."""
        ends = np.cumsum([source.index.size for source in sources])
        owner = np.searchsorted(ends, picks, side="right")
        element = np.asarray(np.concatenate([source.index.ravel() for source in sources])[picks])
        used = np.unique(owner)
        if len({sources[k].buffer for k in used}) <= 1:
            return View(sources[used[0] if len(used) else 0].buffer, element)
        result = View.new(picks.shape)
        for k in used:
            mine = owner == k
            box = bounding_box(mine)
            where = box if mine[box].all() else mine
            self.statements.append(copy(result[where], View(sources[k].buffer, element[where])))
        return result

    def _append(self, op: str, shape: Shape, reads: tuple[View, ...]) -> View:
        write = View.new(shape)
        self.statements.append(Statement(op, write, reads))
        return write


def prune(statements: Sequence[Statement], wanted: Sequence[View]) -> list[Statement]:
    """Drop the statements, and the margins of statements, that `wanted` does not depend on.

    This is what spares the gradient of the inputs when a cell joins them to its state.
    """
    needed: dict[Buffer, NDArray[np.bool_]] = {}

    def need(view: View) -> None:
        needed.setdefault(view.buffer, np.zeros(view.buffer.size, bool))[view.elements()] = True

    for view in wanted:
        need(view)
    kept = []
    for statement in reversed(statements):
        write = statement.write
        if write.buffer in needed and (mask := needed[write.buffer][write.index]).any():
            box = bounding_box(mask)
            kept.append(Statement(statement.op, write[box], tuple(r[box] for r in statement.reads)))
            for view in kept[-1].reads:
                need(view)
    return kept[::-1]
