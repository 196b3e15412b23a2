"""Beam search for a string that a net answers wrongly, favouring low margins and diverse states.

A trained net's margins are flat until just before it fails, and a beam of the lowest margins soon
fills with copies of one state. So a string's priority is its distance from the strings already
kept, divided by its margin.
"""

from typing import Any

import numba
import numpy as np

from slotlab.training.verify.nets import Nets, Numbers
from slotlab.training.verify.witnesses import Witnesses

SAFE = 100  # a margin that counts as no danger at all
MOST_CHILDREN = 8192  # strings that extend one beam, which is narrower for a large alphabet


def beam_search(nets: Nets, witnesses: Witnesses, depth: int, width: int) -> None:
    """Adds the failures found to `witnesses`. Each learner has its own beam."""
    machine, each = nets.machine, np.arange(nets.count)
    legal = machine.probability > 0
    choices = int(legal.sum(1).max())
    options = np.argsort(~legal, 1, kind="stable")[:, :choices]
    width = max(1, min(width, MOST_CHILDREN // choices))
    memory, states = nets.born(), np.zeros((1, nets.count), np.int64)
    is_legal = np.ones(states.shape, bool)
    history: list[tuple[Numbers, Numbers]] = []  # the parents and symbols of each beam

    def string(child: int, learner: int) -> list[int]:
        steps, node = [int(symbols[child, learner])], child // choices
        for parent, symbol in reversed(history):
            steps.append(int(symbol[node, learner]))
            node = parent[node, learner]
        return steps[::-1]

    for length in range(1, depth + 1):
        if length >= witnesses.lengths.max():
            return
        symbols = options[states].mT.reshape(-1, nets.count)
        states = states.repeat(choices, 0)
        is_legal = legal[states, symbols] & is_legal.repeat(choices, 0)
        records = nets.step(memory.repeat(choices, 0), states, symbols)
        margins = np.where(is_legal, records["margin"], np.float32(np.inf))
        witnesses.add_failures(margins, length, string, "beam")
        states = machine.following[states, symbols].astype(np.int64)
        points = np.nan_to_num(np.tanh(records["memory"]), copy=False)  # saturated cells are alike
        worth = np.where(is_legal, 1 / (1 + np.nan_to_num(margins).clip(0, SAFE)), np.float32(0))
        kept = _farthest(points, worth, states, width)
        history.append((kept // choices, symbols[kept, each]))
        is_legal, states = (kept >= 0), states[kept, each]
        memory = records["memory"][kept, :, each].mT


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _farthest(points: Any, worth: Any, states: Any, count: int) -> Any:
    """Greedy farthest-point selection. Only strings in the same task state count as near.

    A place in the beam is -1 if no string is left that differs from those already picked.
    """
    strings, numbers, learners = points.shape
    kept = np.full((count, learners), -1)
    for learner in range(learners):
        order = np.argsort(states[:, learner], kind="mergesort")
        coordinates = np.ascontiguousarray(points[:, :, learner][order].T)
        state, weight = states[:, learner][order], worth[:, learner][order]
        edges = np.flatnonzero(np.diff(state, 1)) + 1
        firsts, lasts = np.append(0, edges), np.append(edges, strings)
        priority, distances = weight * np.float32(1e9), np.empty(strings, np.float32)
        bits = priority.view(np.int32)  # ordered as the floats are, and quicker to compare
        tops = np.array([bits[firsts[g] : lasts[g]].max() for g in range(len(firsts))])
        for place in range(count):
            group = tops.argmax()
            if tops[group] <= 0:
                break
            first, last = firsts[group], lasts[group]
            best = first
            while bits[best] != tops[group]:
                best += 1
            kept[place, learner] = order[best]
            near, weights = distances[first:last], weight[first:last]
            priorities = priority[first:last]
            near[:] = 0
            for number in range(numbers):
                row, here = coordinates[number, first:last], coordinates[number, best]
                for k in range(len(row)):
                    near[k] += (row[k] - here) * (row[k] - here)
            for k in range(len(near)):
                priorities[k] = min(priorities[k], near[k] * weights[k])
            tops[group] = bits[first:last].max()
    return kept
