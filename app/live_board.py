"""Keeps TensorBoard up to date while a study runs."""

import math
import time
from collections import defaultdict

import pandas as pd
import pyarrow as pa

from slotlab.reports.board import Board
from slotlab.studies.runner import News

MOST_SEEDS = 2048  # of a condition; enough for a live median, and the final one uses them all
SHORTEST_PAUSE = 2.0
SHARE_OF_TIME = 0.02


class LiveBoard:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.news: dict[str, list[dict[str, pa.Table]]] = defaultdict(list)
        self.reached: dict[str, dict[range, float]] = defaultdict(dict)
        self.stale: set[str] = set()
        self.next_write = 0.0

    def update(self, news: News) -> None:
        name, seeds, progress = news.job.condition.name, news.job.seeds, news.progress
        reached = self.reached[name]
        if seeds in reached or sum(map(len, reached)) < MOST_SEEDS:
            reached[seeds] = progress.epoch if progress.learners is None else math.inf
            self.news[name].append({table: news.tables[table] for table in ("curves", "events")})
            self.stale.add(name)
        if (start := time.monotonic()) >= self.next_write:
            while self.stale:
                self._write(self.stale.pop())
            self.next_write = start + max(
                SHORTEST_PAUSE, (time.monotonic() - start) / SHARE_OF_TIME
            )

    def _write(self, name: str) -> None:
        curves, events = (
            pa.concat_tables(news[table] for news in self.news[name])
            .drop(["condition"])
            .to_pandas()
            for table in ("curves", "events")
        )
        if len(curves):
            reached = {seed: epoch for seeds, epoch in self.reached[name].items() for seed in seeds}
            self.board.write(name, curves, events, pd.Series(reached))
