"""Turns a rule into graphs of core torch operations. Every call to torch's tracer is here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

from slotlab.engine.lanes.decompositions import DECOMPOSITIONS
from slotlab.engine.rule import Rule, Tensors, group, named

Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Graph:
    """A function from named tensors to named tensors."""

    module: GraphModule
    inputs: list[str]
    outputs: list[str]


def trace_step(rule: Rule, shapes: Shapes, keep: Callable[[Any], bool]) -> Graph:
    """One step and its gradient, as one graph.

    `credit` is the gradient of later steps' losses with respect to the state: it comes in for
    the new state, and goes out for the old.
    """

    def step(given: Tensors) -> Tensors:
        weights, state = (
            {key: tensor.detach().requires_grad_() for key, tensor in group(given, name).items()}
            for name in ("weights", "state")
        )
        after, records = rule.step(weights, group(given, "fixed"), state, group(given, "case"))
        objective = records["loss"] / rule.window
        for key, tensor in after.items():
            objective = objective + (tensor * given[f"credit/{key}"]).sum()
        sources = named("gradient", weights) | named("credit", state)
        slopes = torch.autograd.grad(objective, list(sources.values()), materialize_grads=True)
        results = named("state", after) | named("record", records)
        return results | dict(zip(sources, slopes, strict=True))

    credit = named("credit", group(shapes, "state"))
    return _trace(step, {**shapes, **credit, **named("case", rule.case_shapes)}, keep)


def trace_update(rule: Rule, shapes: Shapes, keep: Callable[[Any], bool]) -> Graph:
    def update(given: Tensors) -> Tensors:
        groups = (group(given, name) for name in ("weights", "gradient", "optimizer", "fixed"))
        weights, optimizer = rule.update(*groups)
        return named("weights", weights) | named("optimizer", optimizer)

    return _trace(update, {**shapes, **named("gradient", group(shapes, "weights"))}, keep)


def _trace(
    function: Callable[[Tensors], Tensors], shapes: Shapes, keep: Callable[[Any], bool]
) -> Graph:
    """Trace `function`, breaking down each operation that `keep` does not accept."""
    outputs: list[str] = []

    def flat(*tensors: torch.Tensor) -> list[torch.Tensor]:
        results = function(dict(zip(shapes, tensors, strict=True)))
        outputs[:] = results
        return list(results.values())

    rewrites: dict[Any, Any] = torch.export.default_decompositions().materialize() | DECOMPOSITIONS
    table = {operation: rewrite for operation, rewrite in rewrites.items() if not keep(operation)}
    examples = [torch.zeros(shape) for shape in shapes.values()]
    with torch.enable_grad():
        raw = make_fx(flat)(*examples)
    with torch.no_grad():
        module = make_fx(torch.func.functionalize(raw), decomposition_table=table)(*examples)
    module.graph.eliminate_dead_code()
    return Graph(module, list(shapes), outputs)
