"""Trains the seeds that a run folder lacks. All the workers drain one queue."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence

from slotlab.reports.arrays import read_arrays
from slotlab.reports.names import spelt_ranges
from slotlab.studies.condition import Condition
from slotlab.studies.dispatch import Dispatcher, News
from slotlab.studies.errors import Failure, IncompleteRun
from slotlab.studies.jobs import Job
from slotlab.studies.sizes import Footprint, block_size, equal_share
from slotlab.studies.store import Store
from slotlab.studies.study import Study
from slotlab.studies.work import Work
from slotlab.training.backends import Backend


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
    ) -> None:
        """`alike` is whether the workers are, as the cores of one machine."""
        self.alike, self.missing = alike, missing
        self.study, self.backends, self.store = study, backends, store
        self.checkpoints: deque[tuple[Condition, Sequence[int]]] = deque()
        self.turns: deque[tuple[Condition, Footprint, deque[int]]] = deque()
        for condition in (own for own in study.conditions if missing[own.name]):
            left = set(missing[condition.name])
            for path, saved in store.saved("checkpoints", condition.name) if store else []:
                if (seeds := set(saved["seed"].tolist())) <= left:
                    self.checkpoints.append((condition, sorted(seeds)))
                    left -= seeds
                else:
                    path.unlink()
            if left:
                self.turns.append(
                    (condition, Footprint.of(condition.recipe()), deque(sorted(left)))
                )
        self.planned = self.left = sum(len(seeds) for *_, seeds in self.turns)

    def take(self, device: str, slots: int) -> Work | None:
        if self.checkpoints and self.store:
            condition, seeds = self.checkpoints.popleft()
            saved = read_arrays(self.store.path("checkpoints", condition.name, seeds))
            return Work.resumed(Job(condition, seeds, self.backends.get(condition.name)), saved)
        if not self.turns:
            return None
        condition, footprint, waiting = turn = self.turns.popleft()
        backend = self.backends.get(condition.name)
        on_lanes = device == "cpu" and bool(backend and backend.lowered)
        share = self.study.resources.gpus if device == "cuda" else 1
        largest = footprint.largest_block(device, on_lanes, share)
        if self.study.block_size:
            size = self.study.block_size
        elif self.alike:
            size = equal_share(largest, len(self.missing[condition.name]), self.planned, slots)
        else:
            size = block_size(largest, device, self.left, self.planned, slots)
        seeds = [waiting.popleft() for _ in range(min(size, len(waiting)))]
        self.left -= len(seeds)
        if waiting:
            self.turns.append(turn)
        return Work(Job(condition, seeds, backend))


def train(
    queue: Queue, store: Store, dispatcher: Dispatcher, watch: Callable[[News], None]
) -> None:
    """Save each block as it finishes. Raises `IncompleteRun` if any seed is then missing."""
    causes = []
    try:
        for news in dispatcher.drain(queue.take):
            work, progress, _ = news
            if isinstance(progress, Failure):
                causes.append(f"A trial of '{work.job.condition.name}' failed: {progress.cause}")
                continue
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
