"""Keeps TensorBoard up to date while a study runs."""

import math
import time
from collections import defaultdict

import pandas as pd
import pyarrow as pa

from slotlab.reports.board import Board
from slotlab.reports.store.columns import schema
from slotlab.studies.execution.dispatch import JobUpdate
from slotlab.studies.work import Tables, Work
from slotlab.training.block import Progress

MOST_SEEDS = 8192  # of all the conditions; enough for live medians, and the final ones use more
SHOWN = ("curves", "events")
SHORTEST_PAUSE = 2.0
SHARE_OF_TIME = 0.02


class LiveBoard:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.tables: dict[str, dict[tuple[int, ...], list[Tables]]] = defaultdict(dict)
        self.reached: dict[str, dict[tuple[int, ...], float]] = defaultdict(dict)
        self.running: set[Work] = set()
        self.stale: set[str] = set()
        self.next_write = 0.0

    def update(self, news: JobUpdate) -> None:
        job, progress = news.work.job, news.progress
        for work in [work for work in self.running if work.withdrawn]:
            self.running.remove(work)
            for blocks in (self.tables, self.reached):
                blocks[work.job.condition.name].pop(tuple(work.job.seeds), None)
        is_running = isinstance(progress, Progress) and progress.learners is None
        (self.running.add if is_running else self.running.discard)(news.work)
        name, seeds = job.condition.name, tuple(job.seeds)
        reached = self.reached[name]
        room = sum(map(len, reached)) < MOST_SEEDS / len(self.board.run.settings)
        if isinstance(progress, Progress) and (seeds in reached or room):
            reached[seeds] = progress.epoch if progress.learners is None else math.inf
            self.tables[name][seeds] = [
                {key: new[key] for key in SHOWN if key in new} for new in news.work.news
            ]
            self.stale.add(name)
        if (start := time.monotonic()) >= self.next_write:
            while self.stale:
                self._write(self.stale.pop())
            self.next_write = start + max(
                SHORTEST_PAUSE, (time.monotonic() - start) / SHARE_OF_TIME
            )

    def _write(self, name: str) -> None:
        news = [new for block in self.tables[name].values() for new in block]
        curves, events = (
            pa.concat_tables([schema(key).empty_table(), *(new[key] for new in news if key in new)])
            .drop(["condition"])
            .to_pandas()
            for key in SHOWN
        )
        if len(curves):
            reached = {seed: epoch for seeds, epoch in self.reached[name].items() for seed in seeds}
            self.board.write(name, curves, events, pd.Series(reached))
