"""Pumping: repeat a loop of the task many times, and now and then try every short ending.

A memory that leaks, or a cell that keeps growing, fails only at lengths beyond a beam search.
"""

import random
from typing import NamedTuple

import numpy as np

from slotlab.tasks.machine import Machine
from slotlab.tasks.transforms.language import Level, shortest_paths, tree
from slotlab.training.verify.nets import Nets, Numbers
from slotlab.training.verify.witnesses import NO_WITNESS, Witness, Witnesses

WALK = 8000  # steps of the random walk that finds the task's loops
RANDOM_SCRIPTS = 8  # random walks of each kind: lingering, and not
ENDINGS, LONGEST_ENDING = 128, 8  # strings after each script, at each stop
FIRST_STOP, PIECE, CUTS = 12, 128, 16
NUMBERS_IN_COPIES = 8_000_000


class Scripts(NamedTuple):
    """Long legal strings, as `[step, script]`, and the endings to try at each stop."""

    symbols: Numbers
    states: Numbers
    endings: dict[int, list[Level]]

    @staticmethod
    def write(machine: Machine, length: int, loops: int) -> "Scripts":
        draw, paths = random.Random(0), shortest_paths(machine)
        strings = [
            np.r_[paths[state], np.resize(cycle, length)][:length]
            for state, cycle in _cycles(machine, draw, paths, loops)
        ]
        strings += [
            _walk(machine, draw, length, lingering)
            for lingering in (False, True)
            for _ in range(RANDOM_SCRIPTS)
        ]
        symbols = np.unique(np.array(strings, np.int64), axis=0).T
        states = machine.walk(np.r_[symbols, symbols[:1]])[0]
        stops = [*(FIRST_STOP * 3**k for k in range(12) if FIRST_STOP * 3**k < length), length]
        most = ENDINGS * symbols.shape[1]
        endings = {stop: tree(machine, states[stop], LONGEST_ENDING, most) for stop in stops}
        return Scripts(symbols, states, endings)


def pump(nets: Nets, witnesses: Witnesses, scripts: Scripts, reach: int) -> None:
    """Follows the scripts as far as the last stop within `reach`."""
    before, total = witnesses.lengths.copy(), scripts.symbols.shape[1]
    size = max(1, NUMBERS_IN_COPIES // (nets.count * nets.setup.learner.parameters))
    memories = {stop: list[np.ndarray]() for stop in scripts.endings if stop <= reach}
    for first in range(0, total, size):
        symbols, states = (a[:, first : first + size] for a in scripts[:2])
        copies = nets.copies(np.tile(np.arange(nets.count), symbols.shape[1]))
        for start, stop in zip([0, *memories], memories, strict=False):
            for at in range(start, stop, PIECE):
                piece = slice(at, min(at + PIECE, stop))
                cases = nets.cases(states[piece], symbols[piece], symbols.shape[1])
                margins = copies.run({k: a.repeat(nets.count, -1) for k, a in cases.items()})
                margins_of = margins["margin"].reshape(-1, symbols.shape[1], nets.count)
                failing = witnesses.failing(margins_of.min(1))
                for learner in np.flatnonzero(failing.any(0)):
                    step = failing[:, learner].argmax()
                    string = symbols[: at + step + 1, margins_of[step, :, learner].argmin()]
                    witnesses.take(int(learner), Witness(string.tolist(), "pumping"))
            memories[stop].append(nets.memory_of(copies.arrays))
    for stop, parts in memories.items():
        leads = scripts.symbols[:stop]
        witnesses.try_all(nets, np.concatenate(parts), leads, scripts.endings[stop], "pumping")
    _shorten(nets, witnesses, np.flatnonzero(witnesses.lengths < before))


def _shorten(nets: Nets, witnesses: Witnesses, learners: Numbers) -> None:
    """Shortens each witness by cutting out loops just before its ending, while it still fails."""
    while len(learners):
        rows, strings = list[int](), list[list[int]]()
        for learner in learners:
            witness = witnesses.found[learner]
            assert witness
            cut = _cut(nets.machine, witness.symbols)
            rows, strings = rows + [learner] * len(cut), strings + cut
        if not rows:
            return
        symbols = np.zeros((max(map(len, strings)), len(rows)), np.int64)
        for k, string in enumerate(strings):
            symbols[: len(string), k] = string
        cases = nets.cases(nets.machine.walk(symbols)[0], symbols, len(rows))
        failing = witnesses.failing(nets.copies(np.array(rows)).run(cases)["margin"])
        ends = np.where(failing.any(0), failing.argmax(0) + 1, NO_WITNESS)
        before = witnesses.lengths.copy()
        for learner, string, end in zip(rows, strings, ends, strict=True):
            if end <= len(string):
                witnesses.take(learner, Witness(string[:end], "pumping"))
        learners = np.flatnonzero(witnesses.lengths < before)


def _cut(machine: Machine, symbols: list[int]) -> list[list[int]]:
    """Shorter legal strings: each leaves out a stretch that begins and ends in the same state."""
    states, found = machine.walk(np.array(symbols))[0], []
    for end in range(max(1, len(symbols) - LONGEST_ENDING), len(symbols)):
        same = np.flatnonzero(states[:end] == states[end])[::-1]
        picks = np.unique(np.geomspace(1, max(len(same), 1), CUTS).astype(int))[: len(same)]
        found += [symbols[: same[k - 1]] + symbols[end:] for k in picks]
    return found


def _walk(machine: Machine, draw: random.Random, length: int, lingering: bool) -> list[int]:
    """A uniform random walk. If `lingering`, it avoids symbols that reset the task if it can."""
    legal, state, symbols = machine.probability > 0, 0, []
    options: dict[int, list[int]] = {}
    for _ in range(length):
        if state not in options:
            wanted = np.flatnonzero(legal[state] & ~(machine.openers & lingering))
            options[state] = (wanted if len(wanted) else np.flatnonzero(legal[state])).tolist()
        symbols.append(options[state][int(draw.random() * len(options[state]))])
        state = machine.following[state, symbols[-1]]
    return symbols


def _cycles(
    machine: Machine, draw: random.Random, paths: dict[int, list[int]], count: int
) -> list[tuple[int, list[int]]]:
    """Loops, as a state and the symbols back to it. Half are the shortest found, half random."""
    symbols = _walk(machine, draw, WALK, False)
    states, visits = machine.walk(np.array(symbols))[0].tolist(), dict[int, list[int]]()
    found: dict[tuple[int, tuple[int, ...]], float] = {}
    for now, state in enumerate(states):
        for then in visits.get(state, []):
            start = min(range(then, now), key=lambda k: (len(paths[states[k]]), states[k]))
            cycle = (*symbols[start:now], *symbols[then:start])
            if cycle[: len(cycle) // 2] * 2 != cycle:
                found.setdefault((states[start], cycle), draw.random())
        visits[state] = [then for then in visits.get(state, [])[-1:] if now - then < 50] + [now]
    ranked = sorted(found, key=lambda key: (len(key[1]), found[key]))
    chosen = ranked[: count // 2] + sorted(ranked[count // 2 :], key=found.__getitem__)
    return [(state, list(cycle)) for state, cycle in chosen[:count]]
