"""Which slot each weight, state and gate belongs to, as the model's `slot_axes()` declares it.

Freezing, growth, lesions and the slot analysis use nothing else of a model.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population

Labels = NDArray[np.int64]
SHARED = -1  # the label of a position that belongs to no slot


class Slots:
    """The slot of each element of each tensor: a parameter, `state/K` or `gate/NAME`.

    As in `nn.Linear`, a weight's first axis says which slot it feeds, and the rest which it reads.
    The labels that the methods return broadcast to the tensor's shape.
    """

    def __init__(self, declared: Any, shapes: Mapping[str, tuple[int, ...]]) -> None:
        if not isinstance(declared, dict):
            raise ValueError("slot_axes() must return a dict")
        if unknown := [name for name in declared if name not in shapes]:
            raise ValueError(f"slot_axes() names {unknown[0]!r}; there are {', '.join(shapes)}")
        self.gates = [name.removeprefix("gate/") for name in declared if name.startswith("gate/")]
        shapes = {k: v for k, v in shapes.items() if k in declared or not k.startswith("gate/")}
        self.shapes = shapes
        self.axes = {
            name: _labels(name, declared.get(name, [None] * len(shape)), shape)
            for name, shape in shapes.items()
        }
        states = [self.newest(name).ravel() for name in shapes if name.startswith("state/")]
        held = set(np.concatenate([[SHARED], *states]).tolist()) - {SHARED}
        self.count = 1 + max(int(self.newest(name).max(initial=SHARED)) for name in shapes)
        if not held or held != set(range(self.count)):
            raise ValueError("slot_axes() must number the slots from 0, and give each some state")

    def feeds(self, name: str) -> Labels:
        return self._highest(name, slice(1))

    def reads(self, name: str) -> Labels:
        return self._highest(name, slice(1, None))

    def newest(self, name: str) -> Labels:
        """The highest slot that each element feeds or reads: growth adds the element with it."""
        return self._highest(name, slice(None))

    def members(self, name: str, slot: int) -> NDArray[np.bool_]:
        return np.asarray(np.broadcast_to(self.newest(name), self.shapes[name]) == slot)

    def older(self, name: str, count: int) -> tuple[Labels, ...]:
        """The index of the part that a net of `count` slots has too."""
        return np.ix_(*(labels < count for labels in self.axes[name]))

    def first(self, count: int, population: Population) -> Population:
        """The learners, cut down to their first `count` slots."""
        cut = dict(population)
        for key, array in population.items():
            if name := self.tensor_of(key):
                cut[key] = np.moveaxis(np.moveaxis(array, 0, -1)[self.older(name, count)], -1, 0)
        return cut

    def lesioned(self, slot: int, learners: Population) -> Population:
        """The learners' weights, with 0 for every one that reads this slot."""
        return {
            key: np.where(self.reads(name) == slot, np.float32(0), weight)
            for key, weight in learners.items()
            if key.startswith("weights/") and (name := self.tensor_of(key))
        }

    def tensor_of(self, key: str) -> str | None:
        """The name of the model's tensor that has the shape of this population array, if any."""
        kind, _, rest = key.partition("/")
        holder, _, inner = rest.partition("/")
        name = {
            "weights": rest,
            "fixed": None if holder in ("training", "remedy") else inner,
            "optimizer": rest.rpartition("/")[0],
            "state": f"state/{inner or holder}",
            "initial_state": f"state/{rest}",
        }.get(kind)
        return name if name in self.shapes else None

    def _highest(self, name: str, which: slice) -> Labels:
        grids = np.meshgrid(*self.axes[name], indexing="ij", sparse=True)
        labelled = [grid for grid in grids[which] if (grid != SHARED).any()]
        return np.asarray(functools.reduce(np.maximum, labelled, np.full([1] * len(grids), SHARED)))


def _labels(name: str, axes: Any, shape: tuple[int, ...]) -> list[Labels]:
    problem = ValueError(
        f"slot_axes()[{name!r}] must give, for each axis of {list(shape)}, None or a slot's "
        "number for each position"
    )
    if not isinstance(axes, tuple | list) or len(axes) != len(shape):
        raise problem
    labels = [
        np.full(length, SHARED) if axis is None else np.asarray(axis)
        for axis, length in zip(axes, shape, strict=True)
    ]
    for slots, length in zip(labels, shape, strict=True):
        if slots.shape != (length,) or slots.dtype.kind != "i" or (slots < SHARED).any():
            raise problem
    return labels
