"""Feeds jobs to whatever workers are free, and sends again those that a worker took with it."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, Protocol

import torch

from slotlab.studies.config.provenance import Provenance
from slotlab.studies.config.resources import Resources, Slots
from slotlab.studies.errors import Failure, IncompleteRun
from slotlab.studies.jobs import Job, ProgressWithReads, Worker
from slotlab.studies.work import Tables, Work
from slotlab.training.block import Progress

MOST_LOSSES = 2  # in a row, after which it is the job that kills its workers


class Pool(Protocol):
    resources: Resources
    queued: float  # jobs that may wait for each slot, so that none stands idle between two
    one_process: bool  # then it runs one job at a time, whatever its slots

    @property
    def alike(self) -> bool:
        """Whether its workers are known to be equally fast."""

    def slots(self) -> Slots: ...

    def submit(self, number: int, job: Job) -> None: ...

    def receive(self) -> tuple[int, Progress | Failure] | None:
        """The next news. None means that the slots have changed."""


class Here:
    """This process, on one core or one GPU at a time."""

    queued, one_process = 0.0, True

    def __init__(self, resources: Resources) -> None:
        self.resources, self.worker = resources, Worker()
        gpu = resources.device != "cpu" and torch.cuda.is_available()
        self._slots = {"cuda": int(gpu), "cpu": int(resources.device != "cuda")}
        self.alike = not all(self._slots.values())
        resources.check(self._slots, "no device here")

    def slots(self) -> Slots:
        return self._slots

    def submit(self, number: int, job: Job) -> None:
        self._news = zip(itertools.repeat(number), self.worker.run(job))

    def receive(self) -> tuple[int, Progress | Failure]:
        return next(self._news)


class News(NamedTuple):
    work: Work
    progress: Progress | Failure
    tables: Tables  # its new rows


class Dispatcher:
    """Workers must match `expected`. `record` hears of the files that they are first to read."""

    def __init__(
        self,
        pool: Pool,
        announce: Callable[[str], None],
        expected: Provenance | None = None,
        record: Callable[[dict[str, str]], None] = lambda reads: None,
    ) -> None:
        self.pool, self.announce, self.expected, self.record = pool, announce, expected, record
        self._numbers, self._broken = itertools.count(), set[str]()

    def drain(self, take: Callable[[str, Slots], Work | None]) -> Iterator[News]:
        """Run until nothing is left. `take` is told a free device, and all the slots."""
        running: dict[int, Work] = {}
        again: list[Work] = []
        while True:
            slots = {k: n * (k not in self._broken) for k, n in self.pool.slots().items()}
            if not any(slots.values()):
                raise IncompleteRun("No node that can run this study is left.")
            for number in [n for n, work in running.items() if not slots[work.job.device]]:
                again.append(running.pop(number))
            busy = Counter(work.job.device for work in running.values())
            for share, (device, count) in itertools.product((0, self.pool.queued), slots.items()):
                while busy[device] < count * (1 + share * (device == "cpu")):
                    if running and self.pool.one_process:
                        break
                    if not (work := _retry(again, device, slots) or take(device, slots)):
                        break
                    running[self._submit(work, device)] = work
                    busy[device] += 1
            running = {number: work for number, work in running.items() if not work.withdrawn}
            if not running:
                return
            if not (heard := self.pool.receive()) or heard[0] not in running:
                continue
            work, progress = running[heard[0]], heard[1]
            if isinstance(progress, ProgressWithReads):
                self.record(progress.reads)
            if isinstance(progress, Progress):
                if progress.learners is not None:
                    del running[heard[0]]
                yield News(work, progress, work.hear(progress))
            elif self._is_worth_another_try(running.pop(heard[0]), progress):
                again.append(work)
            else:
                yield News(work, progress, {})

    def _submit(self, work: Work, device: str) -> int:
        work.go_back()
        seconds = self.pool.resources.checkpoint_seconds
        work.job = replace(
            work.job, device=device, checkpoint_seconds=seconds, expected=self.expected
        )
        self.pool.submit(number := next(self._numbers), work.job)
        return number

    def _is_worth_another_try(self, work: Work, failure: Failure) -> bool:
        if failure.kind == "device":
            if self.pool.resources.device == "cuda":
                raise IncompleteRun(f"A GPU cannot be used: {failure.cause}.")
            if work.job.device not in self._broken:
                self.announce(f"A GPU cannot be used: {failure.cause}. Going on with the CPUs.")
            self._broken.add(work.job.device)
            return bool(work.job.saved)  # otherwise its seeds are better shared out afresh
        work.losses += 1
        resumable = failure.kind == "memory" and bool(work.job.saved)  # halves would start afresh
        return (failure.kind == "lost" or resumable) and work.losses <= MOST_LOSSES


def _retry(again: list[Work], device: str, slots: Slots) -> Work | None:
    """A job stays with the kind of device that it was cut for, as long as there is one."""
    for work in again:
        if not work.withdrawn and (work.job.device == device or not slots[work.job.device]):
            again.remove(work)
            return work
    return None
