"""Runs a numba loop on a device, from the loop's own Python source.

The function is called once, on stand-ins that write an instruction for each operation. `range`
becomes a loop, and `prange` becomes the thread's own index. So it may not branch on a value, and
whatever one iteration hands to the next must be in an array.
"""

import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from slotlab.engine.cuda.targets import Target
from slotlab.engine.lanes.loops import INT, Loops

THREADS = 64  # in a thread block
ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul"}
BITWISE = {"and": "and_", "or": "or_", "xor": "xor"}
RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

Signature = tuple[tuple[np.dtype[Any], int], ...]  # each argument's type and number of axes


class TracedLoop:
    """The kernel takes the length of `prange`, and then each argument's address, shape and strides.

    An argument with no axes is an integer, which is passed as it is.
    """

    def __init__(self, function: Any, signature: Signature) -> None:
        self.function, self.signature = function, signature
        self.written: set[int] = set()  # the arguments, by their place
        self.parallel = 0, 0  # the argument, and its axis, that `prange` runs along

    def write(self, target: type[Target]) -> Target:
        """Write the kernel, and set `written` and `parallel`."""
        kinds = [
            kind
            for dtype, axes in self.signature
            for kind in ([_stored(dtype).as_pointer(), *[INT] * 2 * axes] if axes else [INT])
        ]
        self.kernel = kernel = target([INT, *kinds], THREADS)
        b, (count, *given) = kernel.builder, kernel.function.args
        self._given = iter(given)
        arguments = [self._argument(k, *each) for k, each in enumerate(self.signature)]
        with kernel.phase(seldom=False) as thread:
            first = b.mul(b.zext(kernel.block, INT), INT(kernel.threads))
            index = b.add(first, b.zext(thread, INT))
            self._index = Scalar(b, index, np.int64)
            with b.if_then(b.icmp_signed("<", index, count)):
                self._traced(self.function)(*arguments)
        b.ret_void()
        return kernel

    def _argument(self, place: int, dtype: np.dtype[Any], axes: int) -> Any:
        b, first = self.kernel.builder, next(self._given)
        if not axes:
            return Scalar(b, first, np.uint64 if dtype.kind == "u" else np.int64)
        first.add_attribute("noalias")
        shape = [Length(b, next(self._given), (place, axis)) for axis in range(axes)]
        strides = [next(self._given) for _ in range(axes)]
        return Array(b, first, dtype, shape, strides, lambda: self.written.add(place))

    def _traced(self, function: Any) -> Any:
        """The function, with stand-ins for the global names that it uses."""
        source = function.py_func
        names: dict[str, Any] = {"range": self._range, "prange": self._prange}
        names["len"] = lambda array: array.shape[0]
        for name in {*source.__code__.co_names} & {*source.__globals__} - {*names}:
            names[name] = self._stand_in(source.__globals__[name])
        return types.FunctionType(source.__code__, names)

    def _stand_in(self, value: Any) -> Any:
        if hasattr(value, "py_func"):
            return self._traced(value)
        if value is np:
            casts = {kind.__name__: self._stand_in(kind) for kind in np.sctypeDict.values()}
            return types.SimpleNamespace(**casts, empty=self._empty)
        if isinstance(value, type) and issubclass(value, np.generic):
            return lambda x: Scalar.of(self.kernel.builder, x).cast(value)
        return value

    def _range(self, count: "Scalar") -> Iterator["Scalar"]:
        b = self.kernel.builder
        with b.if_then(b.icmp_signed(">", count.value, INT(0))), Loops(b).repeat(count.value) as k:
            yield Scalar(b, k, np.int64)

    def _prange(self, count: "Length") -> Iterator["Scalar"]:
        self.parallel = count.source
        yield self._index

    def _empty(self, _: "Length", cast: Callable[[int], "Scalar"]) -> "Array":
        """`np.empty` along `prange`, of which a thread needs only its own element."""
        b, dtype = self.kernel.builder, cast(0).dtype
        with b.goto_entry_block():
            place = b.alloca(_stored(dtype))
        return Array(b, place, dtype, [_], [INT(0)], lambda: None)


class Scalar:
    """A number in a register. As in numba, integers are combined in 64 bits."""

    __array_ufunc__ = None  # so that a NumPy scalar leaves the operation to this class

    def __init__(self, builder: ir.IRBuilder, value: Any, dtype: Any) -> None:
        self.builder, self.value, self.dtype = builder, value, np.dtype(dtype)

    @staticmethod
    def of(builder: ir.IRBuilder, x: Any) -> "Scalar":
        if isinstance(x, Scalar):
            return x
        constant = np.asarray(x)
        return Scalar(builder, _held(constant.dtype)(constant.item()), constant.dtype)

    def cast(self, dtype: Any) -> "Scalar":
        b, dtype = self.builder, np.dtype(dtype)
        before, after, signed = self.dtype.kind, dtype.kind, self.dtype.kind == "i"
        if after == "b":
            return self if before == "b" else self.compared("!=", 0)
        if before == after == "f":
            convert = b.fpext if dtype.itemsize > self.dtype.itemsize else b.fptrunc
        elif after == "f":
            convert = b.sitofp if signed else b.uitofp
        elif before == "f":
            convert = b.fptosi if after == "i" else b.fptoui
        elif _held(dtype).width < self.value.type.width:
            convert = b.trunc
        else:
            convert = b.sext if signed else b.zext
        return Scalar(b, convert(self.value, _held(dtype)), dtype)

    def combined(self, instruction: str, other: Any) -> "Scalar":
        left, right, dtype = self._promoted(other, logical=instruction in BITWISE.values())
        name = f"f{instruction}" if dtype.kind == "f" else instruction
        return Scalar(self.builder, getattr(self.builder, name)(left, right), dtype)

    def compared(self, relation: str, other: Any) -> "Scalar":
        b, (left, right, dtype) = self.builder, self._promoted(other)
        if dtype.kind == "f":
            compare = b.fcmp_unordered if relation == "!=" else b.fcmp_ordered
        else:
            compare = b.icmp_signed if dtype.kind == "i" else b.icmp_unsigned
        return Scalar(b, compare(relation, left, right), np.bool_)

    def __rshift__(self, other: Any) -> "Scalar":
        return self.combined("ashr" if self.dtype.kind == "i" else "lshr", other)

    def __bool__(self) -> bool:
        raise TypeError("a portable loop cannot branch on a value")

    def _promoted(self, other: Any, logical: bool = False) -> tuple[Any, Any, np.dtype[Any]]:
        other = Scalar.of(self.builder, other)
        dtype = np.result_type(self.dtype, other.dtype)
        if dtype.kind != "f" and not (logical and dtype.kind == "b"):
            dtype = np.dtype(np.uint64 if dtype.kind == "u" else np.int64)
        return self.cast(dtype).value, other.cast(dtype).value, dtype


def _operator(method: Callable[..., Scalar], which: str, reflected: bool = False) -> Any:
    if reflected:
        return lambda self, other: method(Scalar.of(self.builder, other), which, self)
    return lambda self, other: method(self, which, other)


for _name, _instruction in (ARITHMETIC | BITWISE).items():
    setattr(Scalar, f"__{_name}__", _operator(Scalar.combined, _instruction))
    setattr(Scalar, f"__r{_name}__", _operator(Scalar.combined, _instruction, reflected=True))
for _name, _relation in RELATIONS.items():
    setattr(Scalar, f"__{_name}__", _operator(Scalar.compared, _relation))


class Length(Scalar):
    def __init__(self, builder: ir.IRBuilder, value: Any, source: tuple[int, int]) -> None:
        super().__init__(builder, value, np.int64)
        self.source = source


class Array:
    def __init__(
        self,
        builder: ir.IRBuilder,
        address: Any,
        dtype: np.dtype[Any],
        shape: Sequence[Length],
        strides: Sequence[Any],
        written: Callable[[], None],
    ) -> None:
        self.builder, self.address, self.dtype = builder, address, dtype
        self.shape, self.strides, self.written = shape, strides, written

    def __getitem__(self, index: Any) -> Any:
        b, (address, used) = self.builder, self._at(index)
        if used < len(self.shape):
            rest = self.shape[used:], self.strides[used:]
            return Array(b, address, self.dtype, *rest, self.written)
        loaded = b.load(address)
        return Scalar(b, b.trunc(loaded, _held(self.dtype)), self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        b = self.builder
        value = Scalar.of(b, value).cast(self.dtype).value
        b.store(b.zext(value, _stored(self.dtype)), self._at(index)[0])
        self.written()

    def _at(self, index: Any) -> tuple[Any, int]:
        b, address = self.builder, self.address
        parts = index if isinstance(index, tuple) else [index]
        for part, stride in zip(parts, self.strides, strict=False):
            address = b.gep(address, [b.mul(Scalar.of(b, part).cast(np.int64).value, stride)])
        return address, len(parts)


def _held(dtype: np.dtype[Any]) -> Any:
    """The type of a register."""
    return ir.IntType(1) if dtype.kind == "b" else _stored(dtype)


def _stored(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(8 * dtype.itemsize)
