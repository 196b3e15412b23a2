"""Splits the missing seeds into blocks, each sized for the worker that asks for it."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakSet

from slotlab.engine.backend import Backend
from slotlab.reports.store.arrays import read_arrays
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.resources import Slots
from slotlab.studies.config.study import Study
from slotlab.studies.execution.speeds import Speeds
from slotlab.studies.jobs import Job
from slotlab.studies.sizes import SMALLEST, block_size, equal_share, largest_block
from slotlab.studies.storage.store import Store
from slotlab.studies.work import Work
from slotlab.training.trainer import Footprint


@dataclass(eq=False)
class PendingSeeds:
    """The seeds of one condition that have not been given to a worker."""

    condition: Condition
    footprint: Footprint
    backend: Backend | None
    seeds: deque[int]
    max_gpu_block: float = math.inf  # lowered when a GPU fails; 0 keeps the seeds off GPUs

    @property
    def on_lanes(self) -> bool:
        return bool(self.backend and self.backend.compiles)


class SeedQueue:
    """Hands out checkpointed blocks first. Then conditions take turns, so all get early curves."""

    def __init__(
        self,
        study: Study,
        backends: Mapping[str, Backend],
        missing: Mapping[str, Sequence[int]],
        store: Store | None = None,
        *,
        equally_fast: bool = False,
        one_process: bool = False,
    ) -> None:
        """`equally_fast` means that the workers are equally fast, as are the cores of one machine.

        `one_process` means that there is one worker, which uses a core or a GPU but not both.
        """
        self.study, self.missing, self.store = study, missing, store
        self.equally_fast, self.one_process = equally_fast, one_process
        self.checkpoints: list[tuple[PendingSeeds, Sequence[int]]] = []
        self.rotation: deque[PendingSeeds] = deque()
        self.speeds, self.resumed = Speeds(), WeakSet[Work]()
        for condition in (each for each in study.conditions if missing[each.name]):
            footprint = condition.trainer().footprint()
            pending = PendingSeeds(condition, footprint, backends.get(condition.name), deque())
            left = set(missing[condition.name])
            for path, saved in store.saved("checkpoints", condition.name) if store else []:
                if (seeds := set(saved["seed"].tolist())) <= left:
                    self.checkpoints.append((pending, sorted(seeds)))
                    left -= seeds
                else:
                    path.unlink()
            pending.seeds.extend(sorted(left))
            self.rotation.append(pending)
        self.checkpoints.sort(key=lambda checkpoint: -len(checkpoint[1]))  # largest first, for GPUs
        self.planned = self.left

    @property
    def left(self) -> int:
        return sum(len(pending.seeds) for pending in self.rotation)

    def take(self, device: str, slots: Slots) -> Work | None:
        if device == "cpu" and not (self.left or self.checkpoints):
            for straggler in self.speeds.stragglers(slots):
                if straggler not in self.resumed:  # a checkpoint may hold hours of training
                    self.requeue(straggler, max_gpu_block=0)
        if work := self._from_checkpoint(device, slots) or self._new_block(device, slots):
            self.speeds.running[work] = None
        return work

    def requeue(self, work: Work, max_gpu_block: int) -> None:
        """Put a job's seeds back, to be trained from the start. Their results do not change."""
        pending = next(each for each in self.rotation if each.condition is work.job.condition)
        pending.seeds = deque(sorted([*work.job.seeds, *pending.seeds]))
        pending.max_gpu_block, work.withdrawn = min(pending.max_gpu_block, max_gpu_block), True
        self.speeds.running.pop(work, None)

    def _from_checkpoint(self, device: str, slots: Slots) -> Work | None:
        for checkpoint in self.checkpoints:
            pending, seeds = checkpoint
            if self.store and self._should_train(pending, len(seeds), device, slots):
                self.checkpoints.remove(checkpoint)
                saved = read_arrays(self.store.path("checkpoints", pending.condition.name, seeds))
                work = Work.resumed(Job(pending.condition, seeds, pending.backend), saved)
                self.resumed.add(work)
                return work
        return None

    def _new_block(self, device: str, slots: Slots) -> Work | None:
        for _ in range(len(self.rotation)):
            pending = self.rotation[0]
            self.rotation.rotate(-1)
            if pending.seeds and self._should_train(pending, len(pending.seeds), device, slots):
                size = self.study.block_size or self._block_size(pending, device, slots)
                size = int(min(size, pending.max_gpu_block)) if device == "cuda" else size
                seeds = [pending.seeds.popleft() for _ in range(min(size, len(pending.seeds)))]
                return Work(Job(pending.condition, seeds, pending.backend))
        return None

    def _should_train(self, pending: PendingSeeds, seeds: int, device: str, slots: Slots) -> bool:
        """Whether this device should be given any of these seeds."""
        if device == "cpu":
            return True
        if not pending.max_gpu_block:
            return False
        if not slots["cpu"]:
            return True
        if not pending.on_lanes:  # torch rounds differently on a GPU, so results would vary
            return False
        return not self.one_process or self.speeds.prefers_gpu(pending.condition.name, seeds)

    def _block_size(self, pending: PendingSeeds, device: str, slots: Slots) -> int:
        name, on_lanes = pending.condition.name, pending.on_lanes
        share = self.study.resources.gpus if device == "cuda" else 1
        largest = largest_block(pending.footprint, device, on_lanes, share)
        if self.equally_fast:
            return equal_share(largest, len(self.missing[name]), self.planned, sum(slots.values()))
        if self.one_process:  # a device's first block is small, to measure its speed
            is_timed = self.speeds.has_timed(device, name) or not on_lanes
            return largest if is_timed else min(largest, SMALLEST[device])
        workers = self.speeds.equivalent_workers(device, name, slots)
        return block_size(largest, device, self.left, self.planned, workers)
