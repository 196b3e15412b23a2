"""Saves blocks, checkpoints and tables in a run folder. Every file appears whole or not at all."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import safetensors.numpy

from slotlab.engine.rule import Population, select
from slotlab.reports.generalisation import result_columns
from slotlab.reports.store.arrays import block_files, read_arrays
from slotlab.reports.store.atomic import atomic_path, atomic_write
from slotlab.reports.store.columns import schema
from slotlab.reports.store.folder import Run
from slotlab.reports.store.stored_tables import PART_TABLES, StoredTables, read_schema
from slotlab.studies.config.condition import Condition
from slotlab.studies.work import Tables, Work, block_tables
from slotlab.training.tables.schema import TableSpec

SEEDS_AT_ONCE = 4096  # of a merge
Seeds = Sequence[int] | np.ndarray


class Store:
    def __init__(self, run: Run) -> None:
        self.run = run

    def missing(self) -> dict[str, list[int]]:
        saved = dict(iter(self.run.read("results").groupby("condition")["seed"]))
        return {
            name: np.setdiff1d(self.run.seeds, saved.get(name, [])).tolist()
            for name in self.run.settings
        }

    def path(self, kind: str, condition: str, seeds: Seeds, units: int | None = None) -> Path:
        size = "" if units is None else f".{units}"
        return self.run.folder_of(kind, condition) / f"{seeds[0]}-{seeds[-1]}{size}.safetensors"

    def saved(self, kind: str, condition: str) -> Iterator[tuple[Path, Population]]:
        """Yield each file of a condition's `checkpoints` or `continuations`, with its arrays."""
        for path in sorted(self.run.folder_of(kind, condition).glob("*.safetensors")):
            yield path, read_arrays(path)

    def checkpoint(self, work: Work) -> None:
        job = work.job
        write_arrays(self.path("checkpoints", job.condition.name, job.seeds), work.checkpoint())

    def save(self, work: Work, learners: Mapping[int, Population]) -> None:
        """Save a finished block. Its results come last, and mark the rest as complete."""
        name, seeds, tables = work.job.condition.name, work.job.seeds, work.tables()
        for units, population in learners.items():
            write_arrays(self.path("learners", name, population["seed"], units), population)
        if continuation := work.continuation:
            write_arrays(self.path("continuations", name, continuation["seed"]), continuation)
        part = self.run.path / "parts" / f"{self.run.folders[name]}-{seeds[0]}-{seeds[-1]}"
        results = with_scores(work.job.condition, tables)
        tables["results"] = results.replace_schema_metadata({PART_TABLES: " ".join(tables)})
        for key in sorted(tables, key=lambda key: key == "results"):
            with atomic_path(part / f"{key}.parquet") as draft, draft.open("wb") as file:
                pq.write_table(tables[key], file)
        self.path("checkpoints", name, seeds).unlink(missing_ok=True)

    def tidy(self, missing: Mapping[str, Seeds]) -> None:
        """Remove what an interrupted save left of the learners that have no result."""
        for part in self.run.path.glob("parts/*"):
            if part.is_dir() and not (part / "results.parquet").exists():
                shutil.rmtree(part)
        for draft in self.run.path.rglob(".*.draft"):
            draft.unlink()
        for name, seeds in missing.items():
            for path, first, last, units in block_files(self.run.folder_of("learners", name)):
                if np.searchsorted(seeds, first) < np.searchsorted(seeds, last, "right"):
                    block = read_arrays(path)
                    kept, target = select(block, ~np.isin(block["seed"], seeds)), None
                    if len(kept["seed"]):
                        write_arrays(
                            target := self.path("learners", name, kept["seed"], units), kept
                        )
                    if target != path:
                        path.unlink()

    def merge(self, without: Mapping[str, Seeds] | None = None) -> None:
        """Merge the saved blocks into the folder's tables, leaving out the seeds in `without`."""
        stored, without = StoredTables(self.run.path), without or {}
        if stored.parts or without:
            results = self.run.read("results")
            for name, seeds in without.items():
                results = results[~((results["condition"] == name) & results["seed"].isin(seeds))]
            write_table(self.run, "results", results)
            for spec in block_tables().values():
                if spec.name != "results":
                    self._merge(stored, spec, without)
            for part, _ in (part for blocks in stored.parts.values() for part in blocks):
                (part / "results.parquet").unlink()
        shutil.rmtree(self.run.path / "parts", ignore_errors=True)

    def _merge(self, stored: StoredTables, spec: TableSpec, without: Mapping[str, Seeds]) -> None:
        """Merge one table, a few seeds at a time, so that memory does not grow with the study."""
        name, seeds, schemas = spec.name, self.run.seeds, [schema(spec)]
        path = self.run.path / f"{name}.parquet"
        files = [file for label in self.run.settings for file in stored.files(name, label)]
        schemas += map(read_schema, [path, *files] if path.exists() else files)
        joint = pa.unify_schemas(schemas, promote_options="permissive").remove_metadata()
        typed = pa.Schema.from_pandas(self.run.in_order(joint.empty_table().to_pandas(), name))
        joint = joint.with_metadata(typed.metadata)
        with (
            atomic_path(path) as draft,
            draft.open("wb") as file,
            pq.ParquetWriter(file, joint) as writer,
        ):
            for condition in self.run.settings if schemas[1:] else []:
                kept = ~pc.field("seed").isin(pa.array(without.get(condition, []), pa.int64()))
                for first in range(0, len(seeds), SEEDS_AT_ONCE):
                    pieces = stored.read(name, condition, seeds[first : first + SEEDS_AT_ONCE])
                    table = pa.concat_tables(
                        [joint.empty_table(), *pieces], promote_options="permissive"
                    )
                    if len(table):
                        writer.write_table(table.filter(kept).sort_by("seed").cast(joint))


def with_scores(condition: Condition, tables: Tables) -> pa.Table:
    """A block's results, with the columns that its suites and relearning tests give."""
    results = tables["results"]
    if condition.suites or condition.relearning:
        suites, relearning = (
            tables.get(name, schema(name).empty_table()).to_pandas()
            for name in ("suites", "relearning")
        )
        cap = condition.training["max_epochs"]
        columns = result_columns(suites, relearning, condition.suites, cap)
        for key, values in columns.reindex(results["seed"].to_numpy()).items():
            results = results.append_column(key, pa.array(values))
    return results


def write_table(run: Run, name: str, table: pd.DataFrame) -> None:
    atomic_write(run.path / f"{name}.parquet", table.to_parquet(index=False))


def write_arrays(path: Path, arrays: Population) -> None:
    contiguous = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
    atomic_write(path, safetensors.numpy.save(contiguous))
