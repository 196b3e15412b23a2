"""Keeps patterns, or all but some strings, out of a task's stream.

    AXAX     these four symbols in a row
    1?Y      `?` is any one symbol
    2*CZ     `*` is any run of symbols within one loop: here, the pair CZ while the digit is 2

A string runs from a symbol that starts afresh, as a digit does in 12AX, up to the next.
"""

import functools
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine
from slotlab.tasks.transforms.product import product

ANY, RUN = -1, -2
MOST_STATES = 100_000  # of a watcher of patterns
LONGEST_STRING = 10_000
Pattern = tuple[int, ...]
Places = frozenset[tuple[int, int]]  # a pattern, and how much of it has just been seen


@dataclass(frozen=True, eq=False)
class Watcher:
    """An automaton that reads a stream from state 0. The tables are `[state, symbol]`."""

    following: NDArray[np.int32]
    hit: NDArray[np.bool_]  # the step shows something withheld
    barred: NDArray[np.bool_]  # it is one of those, or it cuts a kept string short
    wary: int = 0  # the state for a stream that may follow any other
    spans_strings: bool = False

    def sightings(self, state: NDArray[np.int64], symbols: NDArray[Any]) -> NDArray[np.int64]:
        """Counts each learner's hits in `[step, learner]` symbols. `state` advances in place."""
        from slotlab.tasks.draws import sightings

        return np.asarray(sightings(self.following, self.hit, state, symbols))

    def beside(self, machine: Machine, start: int = 0) -> tuple[Machine, NDArray[np.int64]]:
        following = self.following.tolist()
        return product(machine, lambda _, watch: following[watch], start)


def watch_patterns(machine: Machine, texts: Sequence[str]) -> Watcher:
    patterns = [_read(machine, text) for text in texts]
    for text, pattern in zip(texts, patterns, strict=True):
        if not _occurs(machine, _watch(machine, [pattern])):
            raise ValueError(f"the task never shows {text!r}, so there is nothing to withhold")
    return _watch(machine, patterns)


def watch_strings(machine: Machine, count: int, seed: int) -> Watcher:
    """A watcher that withholds all but `count` strings. A larger count keeps a superset."""
    foreign, beyond = 0, 1  # in a string that the task would never draw; in a withheld one
    nodes: dict[Pattern, int] = {}
    kept, openers, legal = _drawn(machine, count, seed), machine.openers, machine.probability > 0
    states = [0, 0]
    for string in kept:
        for end in range(1, len(string) + 1):
            if string[:end] not in nodes:
                before = states[nodes.get(string[: end - 1], 0)]
                nodes[string[:end]] = len(states)
                states.append(machine.following[before, string[end - 1]])
    following = np.where(legal[states], beyond, foreign).astype(np.int32)
    following[foreign], following[beyond] = foreign, beyond
    following[:, openers] = np.where(legal[0, openers], beyond, foreign)
    for string, node in nodes.items():
        following[nodes.get(string[:-1], slice(None)), string[-1]] = node
    unfinished = np.ones(len(states), bool)
    unfinished[[foreign, beyond, *(nodes[string] for string in kept)]] = False
    hit = following == beyond
    watcher = Watcher(following, hit, hit | (unfinished[:, None] & openers & legal[states]))
    if not _occurs(machine, watcher):
        raise ValueError(f"keeping {count:,} strings leaves the task none to withhold")
    return watcher


@functools.lru_cache(maxsize=256)
def restricted(machine: Machine, watcher: Watcher, staged: bool) -> Machine:
    """The machine without barred symbols or those that must lead to one. Others keep their odds."""
    joint, watching = watcher.beside(machine, watcher.wary if staged else 0)
    weight, alive = joint.probability * ~watcher.barred[watching], np.ones(len(watching), bool)
    while not np.array_equal(alive, alive := np.asarray(weight.any(1))):
        weight *= alive[joint.following]
    if not alive[0]:
        raise ValueError("nothing would be left to train on")
    weight[~alive] = joint.probability[~alive]  # only a string that is typed in gets here
    blocks = machine.blocks_with(lambda part: restricted(part, watcher, True))
    chances = weight / weight.sum(1, keepdims=True)
    return replace(joint, probability=chances, blocks=blocks, loop=None)


def _read(machine: Machine, text: str) -> Pattern:
    pattern: list[int] = []
    for word in text.replace("?", " ? ").replace("*", " * ").split():
        pattern += {"?": [ANY], "*": [RUN]}.get(word) or machine.read(word)
    if not pattern or RUN in (pattern[0], pattern[-1]):
        raise ValueError(f"the pattern {text!r} must begin and end with a symbol or a ?")
    return tuple(pattern)


def _watch(machine: Machine, patterns: Sequence[Pattern]) -> Watcher:
    """Builds the patterns' automaton by the subset construction."""
    begun = {(k, 0) for k in range(len(patterns))}
    anywhere = frozenset((k, at) for k, run in enumerate(patterns) for at in range(1, len(run)))

    def after(places: Places, symbol: int) -> tuple[Places, bool]:
        moved = set()
        for k, at in places | begun:
            while patterns[k][at] == RUN:
                if not machine.openers[symbol]:
                    moved.add((k, at))
                at += 1
            if patterns[k][at] in (symbol, ANY):
                moved.add((k, at + 1))
        return anywhere & moved, not moved <= anywhere

    states: list[Places] = list(dict.fromkeys([frozenset(), anywhere]))
    numbers, rows = {places: k for k, places in enumerate(states)}, []
    for places in states:
        row = [after(places, symbol) for symbol in range(len(machine.symbols))]
        for target, _ in row:
            if target not in numbers:
                numbers[target] = len(states)
                states.append(target)
        rows.append([(numbers[target], hit) for target, hit in row])
        if len(states) > MOST_STATES:
            raise ValueError("the patterns overlap in too many ways. Use fewer wildcards")
    following, hit = np.array(rows, np.int32).transpose(2, 0, 1).copy()
    spans = any(
        token == ANY or (token >= 0 and machine.openers[token])
        for pattern in patterns
        for token in pattern[1:]
    )
    return Watcher(following, hit > 0, hit > 0, numbers[anywhere], spans)


def _occurs(machine: Machine, watcher: Watcher) -> bool:
    following, legal = watcher.following, machine.probability > 0
    joint, watching = product(
        machine, lambda state, watch: np.where(legal[state], following[watch], -1).tolist()
    )
    return bool((joint.probability * watcher.hit[watching]).any())


def _drawn(machine: Machine, count: int, seed: int) -> list[Pattern]:
    """The first `count` distinct strings in a stream of the task."""
    openers, following = machine.openers.tolist(), machine.following.tolist()
    if not machine.openers[machine.probability[0] > 0].all():
        raise ValueError(
            "the task's stream does not begin with a symbol that starts afresh, as a digit does "
            "in 12ax, so it has no separate strings. Withhold patterns instead"
        )
    draw, bounds = random.Random(seed), machine.probability.cumsum(1).tolist()
    found: dict[Pattern, None] = {}
    string, state, symbols, ended = list[int](), 0, range(len(openers)), 0
    while len(found) < count and ended < 20_000 + 50 * count and len(string) < LONGEST_STRING:
        (symbol,) = draw.choices(symbols, cum_weights=bounds[state])
        if openers[symbol] and string:
            found[tuple(string)], string, ended = None, [], ended + 1
        string.append(symbol)
        state = following[state][symbol]
    if len(found) < count:
        raise ValueError(f"a long stream of the task has only {len(found):,} distinct strings")
    return list(found)
