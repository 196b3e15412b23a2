"""Hands jobs to free workers, and resubmits any job whose worker was lost."""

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

MAX_RETRIES = 2  # in a row; after that, the job is assumed to be what kills its workers


class Pool(Protocol):
    resources: Resources
    queue_depth: float  # extra jobs queued for each CPU slot, so that none idles between jobs
    one_process: bool  # runs one job at a time, however many slots it has

    @property
    def equally_fast(self) -> bool:
        """Whether all the workers are known to be equally fast."""

    def slots(self) -> Slots: ...

    def submit(self, job_id: int, job: Job) -> None: ...

    def receive(self) -> tuple[int, Progress | Failure] | None:
        """Wait for a job's id and its next update. None means that the slots have changed."""


class LocalPool:
    """A `Pool` that runs jobs in this process, on one core or one GPU at a time."""

    queue_depth, one_process = 0.0, True

    def __init__(self, resources: Resources) -> None:
        self.resources, self.worker = resources, Worker()
        gpu = resources.device != "cpu" and torch.cuda.is_available()
        self._slots = {"cuda": int(gpu), "cpu": int(resources.device != "cuda")}
        self.equally_fast = not all(self._slots.values())
        resources.check(self._slots, "no device here")

    def slots(self) -> Slots:
        return self._slots

    def submit(self, job_id: int, job: Job) -> None:
        self._updates = zip(itertools.repeat(job_id), self.worker.run(job))

    def receive(self) -> tuple[int, Progress | Failure]:
        return next(self._updates)


class JobUpdate(NamedTuple):
    work: Work
    progress: Progress | Failure
    tables: Tables  # the rows added since the job's last update


class Dispatcher:
    """Runs jobs on a pool. Workers must match `expected`, and report newly read data files."""

    def __init__(
        self,
        pool: Pool,
        warn: Callable[[str], None],
        expected: Provenance | None = None,
        record_reads: Callable[[dict[str, str]], None] = lambda reads: None,
    ) -> None:
        self.pool, self.warn, self.expected, self.record_reads = pool, warn, expected, record_reads
        self._job_ids, self._broken = itertools.count(), set[str]()

    def drain(self, take: Callable[[str, Slots], Work | None]) -> Iterator[JobUpdate]:
        """Run jobs until none is left. `take(free_device, slots)` gives the next one, or None."""
        running: dict[int, Work] = {}
        retries: list[Work] = []
        while True:
            slots = {k: 0 if k in self._broken else n for k, n in self.pool.slots().items()}
            if not any(slots.values()):
                raise IncompleteRun("No node that can run this study is left.")
            for job_id in [n for n, work in running.items() if not slots[work.job.device]]:
                retries.append(running.pop(job_id))
            busy = Counter(work.job.device for work in running.values())
            depths = (0, self.pool.queue_depth)  # fill every slot before queueing behind any
            for depth, (device, count) in itertools.product(depths, slots.items()):
                while busy[device] < (count * (1 + depth) if device == "cpu" else count):
                    if running and self.pool.one_process:
                        break
                    if not (work := _take_retry(retries, device, slots) or take(device, slots)):
                        break
                    running[self._submit(work, device)] = work
                    busy[device] += 1
            running = {job_id: work for job_id, work in running.items() if not work.withdrawn}
            if not running:
                return
            if not (received := self.pool.receive()) or received[0] not in running:
                continue
            job_id, progress = received
            work = running[job_id]
            if isinstance(progress, ProgressWithReads):
                self.record_reads(progress.reads)
            if isinstance(progress, Progress):
                if progress.learners is not None:
                    del running[job_id]
                yield JobUpdate(work, progress, work.receive(progress))
            elif self._should_retry(running.pop(job_id), progress):
                retries.append(work)
            else:
                yield JobUpdate(work, progress, {})

    def _submit(self, work: Work, device: str) -> int:
        work.roll_back()
        seconds = self.pool.resources.checkpoint_seconds
        work.job = replace(
            work.job, device=device, checkpoint_seconds=seconds, expected=self.expected
        )
        self.pool.submit(job_id := next(self._job_ids), work.job)
        return job_id

    def _should_retry(self, work: Work, failure: Failure) -> bool:
        if failure.kind == "device":
            if self.pool.resources.device == "cuda":
                raise IncompleteRun(f"A GPU cannot be used: {failure.cause}.")
            if work.job.device not in self._broken:
                self.warn(f"A GPU cannot be used: {failure.cause}. Going on with the CPUs.")
            self._broken.add(work.job.device)
            return bool(work.job.saved)  # with no checkpoint, its seeds are better split again
        work.losses += 1
        resumable = failure.kind == "memory" and bool(work.job.saved)  # splitting loses progress
        return (failure.kind == "lost" or resumable) and work.losses <= MAX_RETRIES


def _take_retry(retries: list[Work], device: str, slots: Slots) -> Work | None:
    """Pop a job to retry. It stays on the kind of device it was sized for, while one is left."""
    for work in retries:
        if not work.withdrawn and (work.job.device == device or not slots[work.job.device]):
            retries.remove(work)
            return work
    return None
