"""Records a function as a graph of core torch operations. Every call to torch's internals is here.

`make_fx` would do the same, but spends a second on imports and as long again on each model.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode

from slotlab.engine.masks import DataDependentShape
from slotlab.engine.rule import Unsupported

Rewrites = Mapping[Any, Callable[..., Any]]
_mapped: Callable[..., Any] = map_aggregate  # over the leaves of nested tuples, lists and dicts


@dataclass(eq=False)
class Node:
    """An operation, with an example of its result. A tensor among its arguments is a constant."""

    example: Any
    target: Any = None
    args: Any = ()
    kwargs: Any = field(default_factory=dict)


@dataclass(frozen=True)
class Graph:
    inputs: dict[str, Node]
    nodes: list[Node]
    outputs: dict[str, Node | Tensor]

    def evaluate(
        self, inputs: Mapping[str, Any], operation: Callable[[Node, Any, Any], Any]
    ) -> dict[str, Any]:
        """Run the graph on values of any kind, where `operation` says what each node does."""
        values = {node: inputs[key] for key, node in self.inputs.items()}

        def known(tree: Any) -> Any:
            return _mapped(tree, lambda leaf: values[leaf] if isinstance(leaf, Node) else leaf)

        for node in self.nodes:
            values[node] = operation(node, known(node.args), known(node.kwargs))
        return dict(known(self.outputs))


def trace(
    function: Callable[[dict[str, Tensor]], dict[str, Tensor]],
    shapes: Mapping[str, Sequence[int]],
    rewrites: Rewrites | None,
) -> Graph:
    """Trace in two passes: one records autograd's work, and one removes mutation and rewrites.

    With no `rewrites`, the result is that of the first pass.
    """
    with torch.enable_grad():
        raw = _Recorder({}).record(function, shapes)
    if rewrites is None:
        return raw

    def replay(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return raw.evaluate(inputs, lambda node, args, kwargs: node.target(*args, **kwargs))

    with torch.no_grad():
        graph = _Recorder(rewrites).record(torch.func.functionalize(replay), shapes)
    needed = set(leaves(graph.outputs, Node))
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(leaves((node.args, node.kwargs), Node))
    return Graph(graph.inputs, [node for node in graph.nodes if node in needed], graph.outputs)


def leaves(tree: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    _mapped(tree, found.append)
    return [leaf for leaf in found if isinstance(leaf, kind)]


class _Recorder(TorchDispatchMode):
    def __init__(self, rewrites: Rewrites) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.rewrites = rewrites
        self.nodes: list[Node] = []
        self.origins: dict[int, Node] = {}  # by id, which is safe since nodes keep their examples

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # guarding against torch.compile would import it

    def record(self, function: Callable[..., Any], shapes: Mapping[str, Sequence[int]]) -> Graph:
        inputs = {key: Node(torch.zeros(shape)) for key, shape in shapes.items()}
        self.origins |= {id(node.example): node for node in inputs.values()}
        with self:
            outputs = function({key: node.example for key, node in inputs.items()})
        return Graph(inputs, self.nodes, self._traced(outputs))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with self:
            for rewrite in filter(None, (self.rewrites.get(func), _composite(func))):
                if (result := rewrite(*args, **kwargs)) is not NotImplemented:
                    return result
        if func is torch.ops.aten.lift_fresh.default:  # a literal, which the caller may mutate
            func = torch.ops.aten.lift_fresh_copy.default
        traced = self._traced(args), self._traced(kwargs)
        if torch.Tag.data_dependent_output in func.tags and _reads_inputs(traced):
            raise Unsupported("item")  # the example's value would be taken for every learner's
        if torch.Tag.dynamic_output_shape in func.tags and _reads_inputs(_shaping(func, traced)):
            raise DataDependentShape  # and so would its shape
        node = self._note(Node(func(*args, **kwargs), func, *traced))
        if isinstance(node.example, list | tuple):
            for k, part in enumerate(node.example):
                self._note(Node(part, operator.getitem, (node, k)))
        return node.example

    def _note(self, node: Node) -> Node:
        self.nodes.append(node)
        if isinstance(node.example, Tensor):
            self.origins[id(node.example)] = node
        return node

    def _traced(self, tree: Any) -> Any:
        return _mapped(tree, lambda leaf: self.origins.get(id(leaf), leaf))


def _shaping(operation: Any, arguments: Any) -> Any:
    """The arguments whose values decide the result's shape. Of an index, only the masks do."""
    if operation is not torch.ops.aten.index.Tensor:
        return arguments
    return [node for node in leaves(arguments[0][1], Node) if node.example.dtype == torch.bool]


def _reads_inputs(tree: Any) -> bool:
    waiting, seen = leaves(tree, Node), set()
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += leaves((node.args, node.kwargs), Node)
    return any(node.target is None for node in seen)


def _composite(operation: Any) -> Any:
    """Torch's own definition, for an operation that is no more than a few others."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    return operation.decompose if operation.has_kernel_for_dispatch_key(key) else None
