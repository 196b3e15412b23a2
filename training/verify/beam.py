"""Beam search: go on with the strings that came nearest to a wrong answer, and are least alike.

A trained net's margins are flat until just before it fails, and a beam of the lowest soon holds one
state many times over. So a string is kept for its distance from those that are kept already,
over its margin.
"""

from typing import Any

import numba
import numpy as np

from slotlab.training.verify.nets import Nets, Numbers
from slotlab.training.verify.witnesses import Witnesses

SAFE = 100  # a margin that counts as no danger at all
MOST_CHILDREN = 8192  # of a beam. With a large alphabet it is narrower


def beam_search(nets: Nets, witnesses: Witnesses, depth: int, width: int) -> None:
    """Each learner has its own beam."""
    machine, each = nets.machine, np.arange(nets.count)
    legal = machine.probability > 0
    choices = int(legal.sum(1).max())
    options = np.argsort(~legal, 1, kind="stable")[:, :choices]
    width = max(1, min(width, MOST_CHILDREN // choices))
    memory, states = nets.born(), np.zeros((1, nets.count), np.int64)
    real = np.ones(states.shape, bool)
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
        real = legal[states, symbols] & real.repeat(choices, 0)
        records = nets.step(memory.repeat(choices, 0), states, symbols)
        margins = np.where(real, records["margin"], np.float32(np.inf))
        witnesses.offer(margins, length, string, "beam")
        states = machine.following[states, symbols].astype(np.int64)
        places = np.nan_to_num(np.tanh(records["memory"]), copy=False)  # a full cell is just full
        worth = np.where(real, 1 / (1 + np.nan_to_num(margins).clip(0, SAFE)), np.float32(0))
        kept = _farthest(places, worth, states, width)
        history.append((kept // choices, symbols[kept, each]))
        real, states = (kept >= 0), states[kept, each]
        memory = records["memory"][kept, :, each].mT


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _farthest(places: Any, worth: Any, states: Any, count: int) -> Any:
    """Pick strings one by one. Only those in the same state of the task are near each other.

    A place in the beam is -1 if no string is left that differs from those before.
    """
    strings, numbers, learners = places.shape
    kept = np.full((count, learners), -1)
    for learner in range(learners):
        order = np.argsort(states[:, learner], kind="mergesort")
        own = np.ascontiguousarray(places[:, :, learner][order].T)
        state, weight = states[:, learner][order], worth[:, learner][order]
        edges = np.flatnonzero(np.diff(state, 1)) + 1
        firsts, lasts = np.append(0, edges), np.append(edges, strings)
        claim, apart = weight * np.float32(1e9), np.empty(strings, np.float32)
        bits = claim.view(np.int32)  # they have the claims' order, and are quicker to compare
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
            near, claims, weights = apart[first:last], claim[first:last], weight[first:last]
            near[:] = 0
            for number in range(numbers):
                row, here = own[number, first:last], own[number, best]
                for k in range(len(row)):
                    near[k] += (row[k] - here) * (row[k] - here)
            for k in range(len(near)):
                claims[k] = min(claims[k], near[k] * weights[k])
            tops[group] = bits[first:last].max()
    return kept
