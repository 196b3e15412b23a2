"""Cuts the missing seeds into blocks, each for the worker that asks."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakSet

from slotlab.reports.store.arrays import read_arrays
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.resources import Slots
from slotlab.studies.config.study import Study
from slotlab.studies.execution.speeds import Speeds
from slotlab.studies.jobs import Job
from slotlab.studies.sizes import SMALLEST, Footprint, block_size, equal_share
from slotlab.studies.storage.store import Store
from slotlab.studies.work import Work
from slotlab.training.backends import Backend


@dataclass(eq=False)
class Waiting:
    """The seeds of one condition that no worker has."""

    condition: Condition
    footprint: Footprint
    backend: Backend | None
    seeds: deque[int]
    on_gpu: float = math.inf  # the most that a GPU may be given at once

    @property
    def on_lanes(self) -> bool:
        return bool(self.backend and self.backend.lowered)


class Queue:
    """Checkpoints come first. Then conditions take turns, so that all have early curves."""

    def __init__(
        self,
        study: Study,
        backends: Mapping[str, Backend],
        missing: Mapping[str, Sequence[int]],
        store: Store | None = None,
        *,
        alike: bool = False,
        one_process: bool = False,
    ) -> None:
        """`alike` is whether the workers are, as the cores of one machine.

        `one_process` is whether its core and its GPU can work only in turn.
        """
        self.study, self.missing, self.store = study, missing, store
        self.alike, self.one_process = alike, one_process
        self.checkpoints: list[tuple[Waiting, Sequence[int]]] = []
        self.turns: deque[Waiting] = deque()
        self.speeds, self.resumed = Speeds(), WeakSet[Work]()
        for condition in (each for each in study.conditions if missing[each.name]):
            footprint = Footprint.of(condition.recipe())
            waiting = Waiting(condition, footprint, backends.get(condition.name), deque())
            left = set(missing[condition.name])
            for path, saved in store.saved("checkpoints", condition.name) if store else []:
                if (seeds := set(saved["seed"].tolist())) <= left:
                    self.checkpoints.append((waiting, sorted(seeds)))
                    left -= seeds
                else:
                    path.unlink()
            waiting.seeds.extend(sorted(left))
            self.turns.append(waiting)
        self.checkpoints.sort(key=lambda checkpoint: -len(checkpoint[1]))  # a GPU asks first
        self.planned = self.left

    @property
    def left(self) -> int:
        return sum(len(waiting.seeds) for waiting in self.turns)

    def take(self, device: str, slots: Slots) -> Work | None:
        if device == "cpu" and not (self.left or self.checkpoints):
            for overdue in self.speeds.overdue(slots):
                if overdue not in self.resumed:  # which may hold hours of an earlier run's training
                    self.take_back(overdue, on_gpu=0)
        if work := self._resumed(device, slots) or self._fresh(device, slots):
            self.speeds.running[work] = None
        return work

    def take_back(self, work: Work, on_gpu: int) -> None:
        """Its seeds start again, with at most so many in a GPU's block. No result changes."""
        waiting = next(each for each in self.turns if each.condition is work.job.condition)
        waiting.seeds = deque(sorted([*work.job.seeds, *waiting.seeds]))
        waiting.on_gpu, work.withdrawn = min(waiting.on_gpu, on_gpu), True
        self.speeds.running.pop(work, None)

    def _resumed(self, device: str, slots: Slots) -> Work | None:
        for checkpoint in self.checkpoints:
            waiting, seeds = checkpoint
            if self.store and self._suits(waiting, len(seeds), device, slots):
                self.checkpoints.remove(checkpoint)
                saved = read_arrays(self.store.path("checkpoints", waiting.condition.name, seeds))
                work = Work.resumed(Job(waiting.condition, seeds, waiting.backend), saved)
                self.resumed.add(work)
                return work
        return None

    def _fresh(self, device: str, slots: Slots) -> Work | None:
        for _ in range(len(self.turns)):
            waiting = self.turns[0]
            self.turns.rotate(-1)
            if waiting.seeds and self._suits(waiting, len(waiting.seeds), device, slots):
                size = self.study.block_size or self._size(waiting, device, slots)
                size = int(min(size, waiting.on_gpu)) if device == "cuda" else size
                seeds = [waiting.seeds.popleft() for _ in range(min(size, len(waiting.seeds)))]
                return Work(Job(waiting.condition, seeds, waiting.backend))
        return None

    def _suits(self, waiting: Waiting, seeds: int, device: str, slots: Slots) -> bool:
        """Whether this device should be given any of these seeds."""
        if device == "cpu":
            return True
        if not waiting.on_gpu:
            return False
        if not slots["cpu"]:
            return True
        if not waiting.on_lanes:  # torch's rounding depends on the device, and must not on timing
            return False
        return not self.one_process or self.speeds.prefers_gpu(waiting.condition.name, seeds)

    def _size(self, waiting: Waiting, device: str, slots: Slots) -> int:
        name, on_lanes = waiting.condition.name, waiting.on_lanes
        share = self.study.resources.gpus if device == "cuda" else 1
        largest = waiting.footprint.largest_block(device, on_lanes, share)
        if self.alike:
            return equal_share(largest, len(self.missing[name]), self.planned, sum(slots.values()))
        if self.one_process:  # a device's first block is its trial
            tried = self.speeds.has_timed(device, name) or not on_lanes
            return largest if tried else min(largest, SMALLEST[device])
        workers = self.speeds.workers(device, name, slots)
        return block_size(largest, device, self.left, self.planned, workers)
