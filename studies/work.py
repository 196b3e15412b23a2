"""The driver's side of a job: its rows so far, and the checkpoint that it could go back to."""

import io
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from slotlab.engine.rule import Population, group, named
from slotlab.reports.store.columns import COLUMNS, schema
from slotlab.studies.jobs import Job
from slotlab.training.block import Progress

Tables = dict[str, pa.Table]


class Work:
    def __init__(self, job: Job) -> None:
        self.job, self.losses = job, 0  # of its worker, since its last checkpoint
        self.withdrawn = False  # its seeds have gone to other jobs
        self.news: list[Tables] = []
        self.continuation: Population = {}
        self._safe: tuple[int, Population] = 0, {}

    def hear(self, progress: Progress) -> Tables:
        """The result holds the new rows, in the types of the run folder."""
        name = self.job.condition.name
        self.news.append({key: as_table(key, name, own) for key, own in progress.tables.items()})
        if progress.continuation:
            seeds, tables = progress.continuation["seed"], self.tables()
            counts = {key: _rows_of(seeds, table) for key, table in tables.items()}
            self.continuation = progress.continuation | named("rows", counts)
        if progress.checkpoint:
            self.job, self.losses = replace(self.job, saved=progress.checkpoint), 0
            self._safe = len(self.news), self.continuation
        return self.news[-1]

    def done(self, progress: Progress) -> float:
        """Its finished learners, and the others by how near they are to the cap."""
        epochs = (len(self.job.seeds) - progress.finished) * progress.mean_epoch
        return float(progress.finished + epochs / self.job.condition.training["max_epochs"])

    def go_back(self) -> None:
        del self.news[self._safe[0] :]
        self.continuation = self._safe[1]

    def tables(self) -> Tables:
        """Those that have rows."""
        parts = {name: [own[name] for own in self.news if name in own] for name in COLUMNS}
        return {
            k: pa.concat_tables(own, promote_options="default") for k, own in parts.items() if own
        }

    def checkpoint(self) -> Population:
        """As arrays. Take it only when the job has just sent its state."""
        assert self.job.saved
        arrays = named("state", self.job.saved) | named("continuation", self.continuation)
        return arrays | packed_tables(self.tables()) | {"seed": np.array(self.job.seeds)}

    @staticmethod
    def resumed(job: Job, checkpoint: Population) -> "Work":
        seeds, saved = checkpoint["seed"].tolist(), group(checkpoint, "state")
        work, tables = Work(replace(job, seeds=seeds, saved=saved)), group(checkpoint, "table")
        work.news = [{name: pq.read_table(pa.py_buffer(own)) for name, own in tables.items()}]
        work.continuation = group(checkpoint, "continuation")
        work._safe = 1, work.continuation
        return work


def packed_tables(tables: Tables) -> Population:
    """Each as the bytes of a Parquet file, so that one file can hold a whole checkpoint."""
    arrays = {}
    for name, table in tables.items():
        pq.write_table(table, file := io.BytesIO())
        arrays[f"table/{name}"] = np.frombuffer(file.getvalue(), np.uint8)
    return arrays


def as_table(name: str, condition: str, columns: Mapping[str, Any]) -> pa.Table:
    labels = pa.repeat(condition, len(columns["seed"]))
    return pa.table({"condition": labels, **columns}, schema=schema(name, columns))


def _rows_of(seeds: np.ndarray, table: pa.Table) -> np.ndarray:
    own = np.sort(table["seed"].to_numpy())
    return np.asarray(own.searchsorted(seeds, "right") - own.searchsorted(seeds))
