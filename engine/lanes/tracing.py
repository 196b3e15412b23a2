"""A rule as two graphs: a step with its gradient, and the update."""

import functools
from collections.abc import Mapping

import torch

from slotlab.engine.lanes.decompositions import DECOMPOSITIONS
from slotlab.engine.lanes.graph import Graph, Rewrites, trace
from slotlab.engine.lanes.translate import MOVES
from slotlab.engine.rule import Rule, Tensors, group, named
from slotlab.engine.stand_ins import StandIns

Shapes = Mapping[str, tuple[int, ...]]


def trace_step(rule: Rule, shapes: Shapes, rewritten: bool = True) -> Graph:
    """One step and its gradient, as one graph.

    `credit` is the gradient of later steps' losses with respect to the state: it comes in for
    the new state, and goes out for the old.
    """

    learns = rule.update is not None

    def step(given: Tensors) -> Tensors:
        weights, state = (
            {key: t.detach().requires_grad_(learns) for key, t in group(given, name).items()}
            for name in ("weights", "state")
        )
        with StandIns():
            after, records = rule.step(weights, group(given, "fixed"), state, group(given, "case"))
        results = named("state", after) | named("record", records)
        if not learns:
            return results
        objective = records["loss"] / rule.window
        for key, tensor in after.items():
            objective = objective + (tensor * given[f"credit/{key}"]).sum()
        sources = named("gradient", weights) | named("credit", state)
        gradients = torch.autograd.grad(objective, list(sources.values()), materialize_grads=True)
        return results | dict(zip(sources, gradients, strict=True))

    credit = named("credit", group(shapes, "state"))
    return trace(
        step,
        {**shapes, **credit, **named("case", rule.case_shapes)},
        _rewrites() if rewritten else None,
    )


def trace_update(rule: Rule, shapes: Shapes, rewritten: bool = True) -> Graph:
    def update(given: Tensors) -> Tensors:
        groups = (group(given, name) for name in ("weights", "gradient", "optimizer", "fixed"))
        assert rule.update
        with StandIns():
            weights, optimizer = rule.update(*groups)
        return named("weights", weights) | named("optimizer", optimizer)

    return trace(
        update,
        {**shapes, **named("gradient", group(shapes, "weights"))},
        _rewrites() if rewritten else None,
    )


@functools.cache
def _rewrites() -> Rewrites:
    """What only moves elements is free as it stands, so breaking it down could only harm."""
    table: Rewrites = torch.export.default_decompositions().materialize() | DECOMPOSITIONS
    return {op: rewrite for op, rewrite in table.items() if op.overloadpacket.__name__ not in MOVES}
