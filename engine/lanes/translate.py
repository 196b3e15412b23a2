"""Turns a graph of torch operations into a program's statements."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.node import map_aggregate

from slotlab.engine.lanes import indexing
from slotlab.engine.lanes.arithmetic import PRIMITIVES
from slotlab.engine.lanes.graph import Graph, Node, leaves
from slotlab.engine.lanes.program import Program, View
from slotlab.engine.rule import Unsupported

Value = View | Tensor | float  # a tensor is a constant, known while tracing

# Operations that only move elements about, and how many leading arguments hold those elements.
MOVES = {
    **dict.fromkeys(["alias", "clone", "detach", "lift_fresh_copy", "view", "_unsafe_view"], 1),
    **dict.fromkeys(["squeeze", "unsqueeze", "expand", "repeat", "permute", "t", "transpose"], 1),
    **dict.fromkeys(["select", "slice", "diagonal", "unfold", "flip", "roll", "as_strided"], 1),
    **dict.fromkeys(["cat", "stack", "split", "split_with_sizes", "unsafe_split", "unbind"], 1),
    **{f"{name}_scatter": 2 for name in ("select", "slice", "diagonal", "as_strided")},
}

REDUCTIONS = {"sum": "add", "amax": "maximum", "amin": "minimum"}
DTYPES = (torch.float32, torch.bool, torch.int32, torch.int64)


def translate(graph: Graph, inputs: Mapping[str, View], program: Program) -> dict[str, View]:
    """Append the graph's statements to `program`, and give its outputs."""
    results = graph.evaluate(inputs, functools.partial(_operation, program))
    return {key: _view(value) for key, value in results.items()}


def _operation(program: Program, node: Node, args: Any, kwargs: Any) -> Any:
    target: Any = node.target
    if target is operator.getitem:
        return args[0][args[1]]
    name = target.overloadpacket.__name__
    if torch.Tag.nondeterministic_seeded in target.tags:
        raise Unsupported(name)
    if name.endswith("_like") or name.startswith("new_"):  # they read a shape and a type alone
        args = (_example(node.args[0]), *args[1:])
    if not leaves((args, kwargs), View):
        return target(*args, **kwargs)

    result = node.example
    if isinstance(result, Tensor) and result.dtype not in DTYPES:
        raise Unsupported(f"{name} in {result.dtype}")
    if name in ("_to_copy", "copy"):
        source = 1 if name == "copy" else 0
        cast = _cast(program, _view(args[source]), _example(node.args[source]).dtype, result.dtype)
        return cast.broadcast(result.shape)
    if name.startswith("as_strided") and not _fills_its_storage(_example(node.args[0])):
        raise Unsupported(name)
    if name.startswith("index") and any(
        isinstance(value, View) and _example(index).dtype == torch.bool
        for index, value in zip(leaves(node.args[1], object), leaves(args[1], object), strict=True)
    ):
        raise Unsupported("index with a computed mask")
    if name in MOVES and target._overloadname != "dtype":
        return _move(program, target, MOVES[name], args, kwargs)
    if name in REDUCTIONS:
        return _reduce(program, REDUCTIONS[name], *args[:2]).moved(np.reshape, result.shape)
    if name in PRIMITIVES and not kwargs:
        value = program.apply(name, *map(_view, args))
    elif name in RULES:
        value = RULES[name](program, *args, **kwargs)
    elif name in LOGIC and result.dtype == torch.bool:
        value = program.apply(LOGIC[name], *(program.apply("ne", _view(x), 0.0) for x in args))
    else:
        raise Unsupported(name)
    if result.dtype == torch.bool and name == "add":  # True + True is True
        value = program.apply("ne", value, 0.0)
    return value


def _example(argument: Node | Tensor) -> Tensor:
    return argument.example if isinstance(argument, Node) else argument


def _fills_its_storage(x: Tensor) -> bool:
    """Whether `x` is its whole storage, so that strides mean the same in a fresh copy."""
    return x.is_contiguous() and x.untyped_storage().nbytes() == x.numel() * x.element_size()


def _view(value: Value) -> View:
    if isinstance(value, View):
        return value
    return View.of(value.detach().float().numpy() if isinstance(value, Tensor) else value)


def _cast(program: Program, x: View, before: torch.dtype, after: torch.dtype) -> View:
    if after == torch.bool != before:
        return program.apply("ne", x, 0.0)
    if before.is_floating_point and not after.is_floating_point:
        return program.apply("trunc", x)
    return x


def _move(program: Program, target: Any, holders: int, args: Any, kwargs: Any) -> Any:
    """Let torch move numbered tokens, and see where each one lands."""
    sources: list[View] = []

    def tokens(value: Any) -> Tensor:
        first = sum(source.index.size for source in sources)
        sources.append(_view(value))
        return torch.arange(first, first + sources[-1].index.size).view(sources[-1].shape)

    landed = target(*map_aggregate(tuple(args[:holders]), tokens), *args[holders:], **kwargs)
    if isinstance(landed, Tensor):
        return program.assemble(sources, landed.numpy())
    return [program.assemble(sources, part.numpy()) for part in landed]


def _reduce(program: Program, op: str, x: View, dims: Sequence[int] | None = None) -> View:
    rank = len(x.shape)
    if not x.index.size:
        raise Unsupported("a reduction over no elements")
    return program.reduce(op, x, [dim % rank for dim in dims] if dims and rank else range(rank))


def _scaled(op: str) -> Callable[..., View]:
    def rule(program: Program, a: Value, b: Value, alpha: float = 1) -> View:
        return program.apply(op, _view(a), program.apply("mul", _view(b), alpha))

    return rule


def _divide(program: Program, a: Value, b: Value, rounding_mode: str | None = None) -> View:
    if rounding_mode:
        raise Unsupported("div with rounding")
    return program.apply("div", _view(a), _view(b))


def _power(program: Program, base: Value, exponent: Value) -> View:
    x, power = _view(base), _view(exponent).number
    if power is None:
        if x.number is None or x.number <= 0:
            raise Unsupported("pow with a varying exponent")
        return program.apply("exp", program.apply("mul", _view(exponent), math.log(x.number)))
    x = x.broadcast(np.broadcast_shapes(x.shape, _view(exponent).shape))
    if power < 0:
        return program.apply("div", 1.0, _power(program, x, -power))
    if power == 0.5:
        return program.apply("sqrt", x)
    if not power.is_integer():
        return program.apply("exp", program.apply("mul", program.apply("log", x), power))
    if power < 2:
        return x if power else View.of(np.ones(x.shape))
    half = _power(program, x, power // 2)
    return program.apply("mul", program.apply("mul", half, half), x if power % 2 else 1.0)


def _matrix_product(program: Program, a: Value, b: Value, start: View | float = 0.0) -> View:
    rows, columns = _view(a)[..., :, None, :], _view(b).moved(np.swapaxes, -1, -2)[..., None, :, :]
    return program.contract("product", rows, columns, start)


def _addmm(
    program: Program, bias: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1
) -> View:
    start = program.apply("mul", _view(bias), beta) if beta else 0.0
    return _matrix_product(program, program.apply("mul", _view(a), alpha), b, start)


LOGIC = {
    f"{family}_{name}": op
    for family in ("logical", "bitwise")
    for name, op in {"and": "mul", "or": "maximum", "xor": "ne", "not": "not"}.items()
}

RULES: dict[str, Callable[..., View]] = {
    "add": _scaled("add"),
    "sub": _scaled("sub"),
    "div": _divide,
    "reciprocal": lambda program, x: program.apply("div", 1.0, x),
    "pow": _power,
    "mm": _matrix_product,
    "bmm": _matrix_product,
    "addmm": _addmm,
    "index": lambda program, x, at: indexing.take(program, _view(x), at),
    "index_put": lambda program, x, at, values, accumulate=False: indexing.put(
        program, _view(x), at, _view(values), accumulate
    ),
}
