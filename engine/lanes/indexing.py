"""Indexing by tensors: free for constant indices, and by comparison if each lane has its own."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from slotlab.engine.lanes.program import Index, Program, View
from slotlab.engine.rule import Unsupported

Indices = Sequence[View | Tensor | None]


def take(program: Program, x: View, indices: Indices) -> View:
    """`x[indices]`."""
    if not any(isinstance(index, View) for index in indices):
        return View(x.buffer, np.asarray(x.index.ravel()[_positions(x, indices)]))
    axis, rank, hits = _hits(program, x, indices)
    candidates = x[(slice(None),) * axis + (None,) * rank]
    return program.reduce("add", program.apply("where", hits, candidates, 0.0), [axis + rank])


def put(program: Program, x: View, indices: Indices, values: View, accumulate: bool) -> View:
    """A copy of `x` after `x[indices] = values`, or `+=` with repeats all counted."""
    if any(isinstance(index, View) for index in indices):
        axis, rank, hits = _hits(program, x, indices)
        if not accumulate:
            raise Unsupported("assignment at a computed index")
        shape = (*x.shape[:axis], *hits.shape[:rank], *x.shape[axis + 1 :])
        values = values.broadcast(shape).moved(np.expand_dims, axis + rank)
        spread = program.apply("where", hits, values, 0.0)
        return program.apply("add", x, program.reduce("add", spread, range(axis, axis + rank)))

    positions = _positions(x, indices)
    values = values.broadcast(positions.shape).moved(np.ravel)
    positions = positions.ravel()
    while positions.size:  # each round serves every position once, earliest value first
        served, first = np.unique(positions, return_index=True)
        new = values[first]
        if accumulate:
            new = program.apply("add", x.moved(np.ravel)[served], new)
        picks = np.arange(x.index.size)
        picks[served] = x.index.size + np.arange(len(served))
        x = program.assemble([x, new], picks.reshape(x.shape))
        positions, values = np.delete(positions, first), values.moved(np.delete, first)
    return x


def _positions(x: View, indices: Indices) -> Index:
    numbered = torch.arange(x.index.size).view(x.shape)
    return np.asarray(torch.ops.aten.index(numbered, list(indices)).numpy())


def _hits(program: Program, x: View, indices: Indices) -> tuple[int, int, View]:
    """The indexed axis, the index's rank, and whether each index names each entry of that axis."""
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    axis, index = given[0]
    if len(given) > 1 or not isinstance(index, View):
        raise Unsupported("index with several tensors, one of them computed")
    length = x.shape[axis]
    is_negative = program.apply("lt", index, 0)
    wrapped = program.apply("add", index, program.apply("mul", is_negative, length))
    hits = program.apply("eq", wrapped[..., None], View.of(np.arange(length)))
    return axis, len(index.shape), hits[(..., *[None] * (len(x.shape) - axis - 1))]
