"""A hash of everything that a rule computes, under which its kernels are cached."""

import hashlib

from torch import Tensor
from torch.fx.node import map_aggregate

from slotlab.engine.lanes.graph import Graph, Node
from slotlab.engine.lanes.tracing import Shapes, trace_step, trace_update
from slotlab.engine.rule import Rule


def rule_digest(rule: Rule, shapes: Shapes) -> str:
    """It covers each traced operation and constant, each array's name and shape, and the window."""
    tracers = [trace_step, trace_update] if rule.update else [trace_step]
    graphs = [_described(trace(rule, shapes, rewritten=False)) for trace in tracers]
    return hashlib.sha256(repr([rule.window, graphs]).encode()).hexdigest()


def _described(graph: Graph) -> list[object]:
    names: dict[Node, object] = {node: key for key, node in graph.inputs.items()}
    names |= {node: number for number, node in enumerate(graph.nodes)}

    def leaf(value: object) -> str:
        if isinstance(value, Node):
            return f"node {names[value]}"
        if isinstance(value, Tensor):  # a constant, whose repr would round it and cut it short
            return f"{value.dtype} {value.shape} {value.tolist()}"
        return repr(value)

    inputs = [(key, node.example.shape) for key, node in graph.inputs.items()]
    nodes = [
        (str(node.target), map_aggregate((node.args, node.kwargs), leaf)) for node in graph.nodes
    ]
    return [inputs, nodes, {key: leaf(value) for key, value in graph.outputs.items()}]
