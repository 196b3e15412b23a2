"""The measured speeds by which `device = "auto"` shares seeds between cores and GPUs."""

import math
from collections import defaultdict
from itertools import chain

from slotlab.studies.config.resources import Slots
from slotlab.studies.work import Work
from slotlab.training.block import Progress

COMPILING = 5.0  # seconds of a core's first block, which say nothing of its speed
WORTH_STARTING = 60.0  # seconds of work for a core, below which a GPU's start could be a loss
FEWEST = 512  # learners, below which a core may outrun a GPU


class Speeds:
    """Learners a second, from whole blocks: births, probes and the final test all count.

    A doubt is settled in favour of the cores.
    """

    def __init__(self) -> None:
        self.running: dict[Work, Progress | None] = {}  # with the latest news of each
        self._on_cores: dict[str, list[tuple[int, float]]] = defaultdict(list)
        self._gpu: dict[str, float] = {}

    def hear(self, work: Work, progress: Progress) -> None:
        self.running[work] = progress
        if progress.learners is not None:
            del self.running[work]
            name, learners = work.job.condition.name, len(work.job.seeds)
            if work.job.device == "cpu":
                self._on_cores[name].append((learners, progress.seconds))
            else:
                self._gpu[name] = learners / progress.seconds

    def core(self, condition: str) -> float:
        """From the other conditions, if need be. It is infinite until it is known to be less."""
        blocks = self._on_cores.get(condition) or [*chain(*self._on_cores.values())]
        seconds = sum(seconds for _, seconds in blocks) - COMPILING
        return sum(learners for learners, _ in blocks) / seconds if seconds > 0 else math.inf

    def has_timed(self, device: str, condition: str) -> bool:
        return condition in (self._on_cores if device == "cpu" else self._gpu)

    def workers(self, device: str, condition: str, slots: Slots) -> float:
        """How many workers like one on this device would match all of them together."""
        speeds = {"cpu": self.core(condition), "cuda": self._gpu.get(condition, math.inf)}
        if math.inf in speeds.values():
            return sum(slots.values())
        return sum(count * speeds[kind] for kind, count in slots.items()) / speeds[device]

    def prefers_gpu(self, condition: str, left: int) -> bool:
        """For a process that uses one device at a time. A GPU is tried, and kept if faster."""
        if condition in self._gpu:
            return left >= FEWEST and self._gpu[condition] > self.core(condition)
        return left >= max(FEWEST, WORTH_STARTING * self.core(condition))

    def overdue(self, slots: Slots) -> list[Work]:
        """If a core is free: the GPUs' blocks that the cores might finish sooner, from birth."""
        on_gpus = [work for work in self.running if work.job.device == "cuda"]
        if len(self.running) - len(on_gpus) >= slots["cpu"]:
            return []
        return [work for work in on_gpus if self._remaining(work) >= self._redoing(work, slots)]

    def _remaining(self, work: Work) -> float:
        """Seconds, if every unfinished learner runs to the cap."""
        if not (progress := self.running[work]) or not (done := work.done(progress)):
            return math.inf
        return progress.seconds * (len(work.job.seeds) - done) / done

    def _redoing(self, work: Work, slots: Slots) -> float:
        return len(work.job.seeds) / (slots["cpu"] * self.core(work.job.condition.name))
