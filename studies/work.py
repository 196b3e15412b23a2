"""The driver's record of a job: its rows so far, and the checkpoint that it could restart from."""

import io
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from slotlab.engine.rule import Population, group, named
from slotlab.reports.store.columns import schema
from slotlab.studies.jobs import Job
from slotlab.training.block import Progress
from slotlab.training.observers import declared_tables
from slotlab.training.tables.schema import TableSpec

Tables = dict[str, pa.Table]


class Work:
    def __init__(self, job: Job) -> None:
        self.job, self.losses = job, 0  # how often its worker was lost since the last checkpoint
        self.withdrawn = False  # its seeds have gone to other jobs
        self.news: list[Tables] = []
        self.continuation: Population = {}
        self._at_checkpoint: tuple[int, Population] = 0, {}

    def receive(self, progress: Progress) -> Tables:
        """Record a worker's report, and return its new rows in the run folder's types."""
        name = self.job.condition.name
        self.news.append({key: _as_table(key, name, rows) for key, rows in progress.tables.items()})
        if progress.continuation:
            seeds, tables = progress.continuation["seed"], self.tables()
            counts = {key: _row_counts(seeds, table) for key, table in tables.items()}
            self.continuation = progress.continuation | named("rows", counts)
        if progress.checkpoint:
            self.job, self.losses = replace(self.job, saved=progress.checkpoint), 0
            self._at_checkpoint = len(self.news), self.continuation
        return self.news[-1]

    def done(self, progress: Progress) -> float:
        """Learners' worth of work done: 1 if finished, or else its share of `max_epochs`."""
        epochs = (len(self.job.seeds) - progress.finished) * progress.mean_epoch
        return float(progress.finished + epochs / self.job.condition.training["max_epochs"])

    def roll_back(self) -> None:
        """Discard what was reported since the last checkpoint."""
        del self.news[self._at_checkpoint[0] :]
        self.continuation = self._at_checkpoint[1]

    def tables(self) -> Tables:
        """All rows so far, by table. Empty tables are left out."""
        parts = {name: [new[name] for new in self.news if name in new] for name in block_tables()}
        return {k: pa.concat_tables(v, promote_options="default") for k, v in parts.items() if v}

    def checkpoint(self) -> Population:
        """The job's state and rows, as arrays. Call it only just after the job sent its state."""
        assert self.job.saved
        arrays = named("state", self.job.saved) | named("continuation", self.continuation)
        return arrays | packed_tables(self.tables()) | {"seed": np.array(self.job.seeds)}

    @staticmethod
    def resumed(job: Job, checkpoint: Population) -> "Work":
        seeds, saved = checkpoint["seed"].tolist(), group(checkpoint, "state")
        work, tables = Work(replace(job, seeds=seeds, saved=saved)), group(checkpoint, "table")
        work.news = [{name: pq.read_table(pa.py_buffer(data)) for name, data in tables.items()}]
        work.continuation = group(checkpoint, "continuation")
        work._at_checkpoint = 1, work.continuation
        return work


def block_tables() -> dict[str, TableSpec]:
    """The tables that a block of seeds writes as it trains."""
    return {name: spec for name, spec in declared_tables().items() if spec.source == "training"}


def packed_tables(tables: Tables) -> Population:
    """Each table as the bytes of a Parquet file, so that one file can hold a whole checkpoint."""
    arrays = {}
    for name, table in tables.items():
        pq.write_table(table, file := io.BytesIO())
        arrays[f"table/{name}"] = np.frombuffer(file.getvalue(), np.uint8)
    return arrays


def _as_table(name: str, condition: str, columns: Mapping[str, Any]) -> pa.Table:
    labels = pa.repeat(condition, len(columns["seed"]))
    return pa.table(
        {"condition": labels, **columns}, schema=schema(declared_tables()[name], columns)
    )


def _row_counts(seeds: np.ndarray, table: pa.Table) -> np.ndarray:
    ordered = np.sort(table["seed"].to_numpy())
    return np.asarray(ordered.searchsorted(seeds, "right") - ordered.searchsorted(seeds))
