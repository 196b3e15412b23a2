"""Chooses how many learners a thread block serves, and how many threads each one gets.

One thread for each learner wastes the least, but shared memory holds too few nets to keep a GPU
busy that way. More threads shorten each step, until they stand idle in its small loops.
The choice changes no bit. The numbers here are estimates, and have not been fitted to timings.
"""

import math
from collections.abc import Sequence

from slotlab.engine.cuda.devices import Device
from slotlab.engine.cuda.plan import WARP, Placement, Team, phases
from slotlab.engine.cuda.tiles import contraction_tile
from slotlab.engine.lanes.fusion import Loop
from slotlab.engine.lanes.layout import AFTER, BACKWARD, BEFORE, FORWARD, Layout
from slotlab.engine.lanes.memory import Memory
from slotlab.engine.lanes.program import CONTRACTIONS

TEAMS = [
    Team(learners, threads)
    for learners in (1, 2, 4, 8, 16, 32)
    for threads in (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
    if WARP <= learners * threads <= 512
]
INSTRUCTIONS = dict.fromkeys(["exp", "expm1", "log", "log1p", "erf", "sigmoid", "tanh"], 30)
INSTRUCTIONS |= {"div": 10, "sqrt": 10}  # and any other primitive takes about two
PHASE, WAIT, ISSUE, BARRIER = 100, 3.0, 0.25, 1.5


class Teams:
    def __init__(self, layout: Layout, memory: Memory, device: Device) -> None:
        self.device, self.window = device, layout.window
        times = {BEFORE: 1, FORWARD: layout.window, BACKWARD: layout.window, AFTER: 1}
        self.phases = [(n, loops) for k, n in times.items() for loops in phases(layout.stages[k])]
        places = {t: Placement(layout, memory, t, device.shared_bytes) for t in TEAMS}
        self.costs = {
            team: (each.resident, *self._cost(team))
            for team, each in places.items()
            if each.fits or team.learners == 1
        }

    def best(self, learners: int) -> Team:
        return min(self.costs, key=lambda team: self.cycles(team, learners))

    def cycles(self, team: Team, learners: int) -> float:
        """For a window. Thread blocks wait on their own results, and for their turn to issue."""
        resident, waiting, issued = self.costs[team]
        blocks = math.ceil(learners / (team.learners * self.device.multiprocessors))
        return math.ceil(blocks / resident) * waiting + blocks * issued

    def _cost(self, team: Team) -> tuple[float, float]:
        waiting = issued = 0.0
        in_warp = WARP // team.learners
        for times, loops in self.phases:
            pieces = [piece for loop in loops for piece in self._pieces(loop, team.threads)]
            warps = [
                (math.ceil(count / min(in_warp, team.threads)), cost) for count, cost in pieces
            ]
            longest = max(math.ceil(count / team.threads) * cost for count, cost in pieces)
            work, available = sum(n * cost for n, cost in warps), math.ceil(team.threads / in_warp)
            waiting += times * (PHASE + WAIT * max(longest, work / available))
            issued += times * (ISSUE * work + BARRIER * available)
        return waiting, issued

    def _pieces(self, loop: Loop, threads: int) -> Sequence[tuple[int, int]]:
        """How many pieces of work there are of each size, and the instructions in one."""
        first = loop[0]
        if first.op not in CONTRACTIONS:
            return [(first.write.index.size, sum(INSTRUCTIONS.get(s.op, 2) for s in loop))]
        terms = first.reads[0].shape[-1] * (self.window if first.op == "total" else 1)
        tile = contraction_tile(first.write, first.reads[:2], threads)
        return [(count, terms * cost) for count, cost in tile.pieces]
