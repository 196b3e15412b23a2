"""The measured speeds by which `device = "auto"` shares seeds between cores and GPUs."""

import math
from collections import defaultdict
from itertools import chain

from slotlab.studies.config.resources import Slots
from slotlab.studies.work import Work
from slotlab.training.block import Progress

COMPILE_SECONDS = 5.0  # of a core's first block, which are left out of its speed
MIN_SECONDS_FOR_GPU = 60.0  # of work for a core; with less, starting a GPU may not pay off
MIN_GPU_LEARNERS = 512  # with fewer, a core may be faster than a GPU


class Speeds:
    """Learners per second, timed over whole blocks, including initialisation and evaluation.

    Where a speed is not yet known, the cores are preferred.
    """

    def __init__(self) -> None:
        self.running: dict[Work, Progress | None] = {}  # each job's latest progress
        self._cpu_blocks: dict[str, list[tuple[int, float]]] = defaultdict(list)
        self._gpu_speed: dict[str, float] = {}

    def update(self, work: Work, progress: Progress) -> None:
        self.running[work] = progress
        if progress.learners is not None:
            del self.running[work]
            name, learners = work.job.condition.name, len(work.job.seeds)
            if work.job.device == "cpu":
                self._cpu_blocks[name].append((learners, progress.seconds))
            else:
                self._gpu_speed[name] = learners / progress.seconds

    def core_speed(self, condition: str) -> float:
        """One core's speed, from other conditions if this one is untimed. Infinite if unknown."""
        blocks = self._cpu_blocks.get(condition) or [*chain(*self._cpu_blocks.values())]
        seconds = sum(seconds for _, seconds in blocks) - COMPILE_SECONDS
        return sum(learners for learners, _ in blocks) / seconds if seconds > 0 else math.inf

    def has_timed(self, device: str, condition: str) -> bool:
        return condition in (self._cpu_blocks if device == "cpu" else self._gpu_speed)

    def equivalent_workers(self, device: str, condition: str, slots: Slots) -> float:
        """The total speed of all the slots, in units of one worker on `device`."""
        speeds = {
            "cpu": self.core_speed(condition),
            "cuda": self._gpu_speed.get(condition, math.inf),
        }
        if math.inf in speeds.values():
            return sum(slots.values())
        return sum(count * speeds[kind] for kind, count in slots.items()) / speeds[device]

    def prefers_gpu(self, condition: str, left: int) -> bool:
        """Whether a single process should use its GPU, which is tried once and kept if faster."""
        if condition in self._gpu_speed:
            return left >= MIN_GPU_LEARNERS and self._gpu_speed[condition] > self.core_speed(
                condition
            )
        return left >= max(MIN_GPU_LEARNERS, MIN_SECONDS_FOR_GPU * self.core_speed(condition))

    def stragglers(self, slots: Slots) -> list[Work]:
        """The GPU jobs that the cores might finish sooner from scratch. Empty if none is idle."""
        on_gpus = [work for work in self.running if work.job.device == "cuda"]
        if len(self.running) - len(on_gpus) >= slots["cpu"]:
            return []
        return [w for w in on_gpus if self._seconds_left(w) >= self._cpu_seconds(w, slots)]

    def _seconds_left(self, work: Work) -> float:
        """An estimate that assumes every unfinished learner trains to `max_epochs`."""
        if not (progress := self.running[work]) or not (done := work.done(progress)):
            return math.inf
        return progress.seconds * (len(work.job.seeds) - done) / done

    def _cpu_seconds(self, work: Work, slots: Slots) -> float:
        return len(work.job.seeds) / (slots["cpu"] * self.core_speed(work.job.condition.name))
