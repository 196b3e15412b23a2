"""Trains the seeds that a run folder lacks. All the workers drain one queue."""

from collections.abc import Callable

from slotlab.reports.store.names import spelt_ranges
from slotlab.studies.errors import Failure, IncompleteRun
from slotlab.studies.execution.dispatch import Dispatcher, JobUpdate
from slotlab.studies.execution.seed_queue import SeedQueue
from slotlab.studies.storage.store import Store


def train(
    queue: SeedQueue, store: Store, dispatcher: Dispatcher, watch: Callable[[JobUpdate], None]
) -> None:
    """Save each block of seeds as it finishes. Raises `IncompleteRun` if any seed is left out."""
    causes = []
    try:
        for news in dispatcher.drain(queue.take):
            work, progress, _ = news
            if isinstance(progress, Failure):
                queue.speeds.running.pop(work, None)
                if progress.fits or (progress.fits == 0 and dispatcher.pool.slots()["cpu"]):
                    queue.requeue(work, max_gpu_block=progress.fits)
                else:
                    name = work.job.condition.name
                    causes.append(f"A trial of '{name}' failed: {progress.cause}")
                continue
            queue.speeds.update(work, progress)
            if progress.checkpoint:
                store.checkpoint(work)
            if progress.learners is not None:
                store.save(work, progress.learners)
            watch(news)
    except IncompleteRun as error:
        causes.append(str(error))
    store.merge()
    lines = [
        f"Missing from '{name}': seeds {spelt_ranges(seeds)}"
        for name, seeds in store.missing().items()
        if seeds
    ]
    if lines:
        raise IncompleteRun("\n".join([*list(dict.fromkeys(causes))[:5], *lines]))
