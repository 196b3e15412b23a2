"""The strings that a machine can draw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine

Numbers = NDArray[np.integer[Any]]


class Level(NamedTuple):
    """The strings of one length. Those with the same parent are together, in the parents' order."""

    parent: Numbers  # in the level before
    state: Numbers  # before the last symbol
    symbol: Numbers


def smallest(machine: Machine) -> Machine:
    """The minimal machine for the same strings and answers. It draws legal symbols evenly."""
    legal = machine.probability > 0
    reached = np.zeros(len(legal), bool)
    front = np.zeros(1, np.int64)
    while len(front):
        reached[front] = True
        front = np.unique(machine.following[front][legal[front]])
        front = front[~reached[front]]
    said = np.where(legal, machine.response + 256 * np.asarray(machine.number), -2)[reached]
    number, label = reached.cumsum() - 1, _labels(said)
    onward = np.where(legal, number[machine.following], 0)[reached]
    while (finer := _labels(np.c_[label, label[onward]])).max() > label.max():
        label = finer
    firsts = np.unique(label, return_index=True)[1]
    kept = machine.at(states := np.flatnonzero(reached)[firsts])
    evenly = legal[states] / legal[states].sum(1, keepdims=True)
    return replace(kept, probability=evenly, following=label[onward[firsts]].astype(np.int32))


def tree(machine: Machine, roots: Numbers, depth: int, most: int) -> list[Level]:
    """The strings that can follow these states, to the greatest depth within `most` strings."""
    legal, levels, states = machine.probability > 0, list[Level](), roots
    choices = legal.sum(1)
    while len(levels) < depth and ((most := most - int(choices[states].sum())) >= 0 or not levels):
        parent, symbol = np.nonzero(legal[states])
        levels.append(Level(*(a.astype(np.int32) for a in (parent, states[parent], symbol))))
        states = machine.following[states[parent], symbol]
    return levels


def path(levels: Sequence[Level], node: int) -> tuple[int, list[int]]:
    """The root of a string in the last of these levels, and its symbols."""
    symbols = []
    for level in reversed(levels):
        symbols.append(int(level.symbol[node]))
        node = int(level.parent[node])
    return node, symbols[::-1]


def shortest_paths(machine: Machine) -> dict[int, list[int]]:
    """A shortest legal string to each state that the machine can reach."""
    paths, queue = {0: list[int]()}, [0]
    for state in queue:
        for symbol in np.flatnonzero(machine.probability[state]).tolist():
            if (after := int(machine.following[state, symbol])) not in paths:
                paths[after] = [*paths[state], symbol]
                queue.append(after)
    return paths


def is_legal(machine: Machine, symbols: Sequence[int]) -> bool:
    return bool(machine.probability[machine.walk(np.array(symbols))].all())


def _labels(rows: NDArray[np.int64]) -> Numbers:
    """Numbers the distinct rows in order of first appearance."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
