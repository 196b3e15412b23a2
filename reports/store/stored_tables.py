"""A run folder's tables on disk: the merged files, and the blocks that were saved since."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from slotlab.reports.store.errors import RESTORE, FolderError, readable

PART_TABLES = b"tables"  # in the metadata of a block's results: the tables that it wrote


class StoredTables:
    """Reads the merged files, and the blocks that were in `parts/` when this was created.

    `expected` names the tables that a merge writes, so that a missing file can be noticed.
    """

    def __init__(self, path: Path, expected: Collection[str] = ()) -> None:
        self.path, self.expected = path, expected
        self.parts: dict[str, list[tuple[Path, np.ndarray]]] = defaultdict(list)  # by condition
        for file in sorted(path.glob("parts/*/results.parquet")):
            rows = _part_results(file.parent)
            self.parts[rows["condition"][0].as_py()].append((file.parent, rows["seed"].to_numpy()))

    def check(self, name: str) -> None:
        """Raise unless a merged table can be read, or has had no rows to hold."""
        if (file := self.path / f"{name}.parquet").exists():
            with readable(file, pa.ArrowException), file.open("rb") as opened:
                for _ in pq.ParquetFile(opened).iter_batches(use_threads=False):
                    pass
        elif name in self.expected and self._has_merged(name):
            raise FolderError(f"{file} is missing. {RESTORE}")

    def _has_merged(self, name: str) -> bool:
        """Whether the file should exist. A merge writes results first, and removes blocks last."""
        if name == "results":
            return any((self.path / f"{other}.parquet").exists() for other in self.expected)
        if not (file := self.path / "results.parquet").exists():
            return self._has_merged("results")
        merged = read_parquet(file, columns=["condition", "seed"])
        return any(
            len(self._without_parts(merged.filter(pc.field("condition") == condition), condition))
            for condition in merged["condition"].unique().to_pylist()
        )

    def _without_parts(self, merged: pa.Table, condition: str) -> pa.Table:
        """Drop merged rows that are in a block too, as an interrupted merge leaves them."""
        if condition not in self.parts:
            return merged
        again = pc.field("seed").isin(np.concatenate([s for _, s in self.parts[condition]]))
        return merged.filter(~(again & (pc.field("condition") == condition)))

    def files(self, name: str, condition: str, seeds: range | None = None) -> list[Path]:
        files = [
            part / f"{name}.parquet"
            for part, saved in self.parts.get(condition, [])
            if seeds is None or (saved.min() < seeds.stop and saved.max() >= seeds.start)
        ]
        return [file for file in files if file.exists()]

    def read(
        self, name: str, condition: str | None = None, seeds: range | None = None
    ) -> list[pa.Table]:
        """A table's rows, in several pieces. Only the order within each seed is kept."""
        wanted = [] if condition is None else [("condition", "=", condition)]
        wanted_seeds = [("seed", ">=", seeds.start), ("seed", "<", seeds.stop)] if seeds else []
        conditions, tables = list(self.parts) if condition is None else [condition], []
        if (file := self.path / f"{name}.parquet").exists():
            merged = read_parquet(file, filters=[*wanted, *wanted_seeds] or None)
            for label in conditions:
                merged = self._without_parts(merged, label)
            tables.append(merged.replace_schema_metadata())
        else:
            self.check(name)
        for file in (file for label in conditions for file in self.files(name, label, seeds)):
            tables.append(
                read_parquet(file, filters=wanted_seeds or None).replace_schema_metadata()
            )
        return tables


def read_parquet(path: Path, **options: Any) -> pa.Table:
    """Read a file. Python opens it, since Arrow takes only paths that are valid UTF-8."""
    with readable(path, pa.ArrowException), path.open("rb") as opened:
        return pq.read_table(opened, use_threads=False, **options)


def read_schema(path: Path) -> pa.Schema:
    with readable(path, pa.ArrowException), path.open("rb") as opened:
        return pq.read_schema(opened)


def check_part(part: Path) -> None:
    """Raise unless every table of a saved block can be read."""
    _part_results(part)
    for file in part.glob("*.parquet"):
        read_parquet(file)


def _part_results(part: Path) -> pa.Table:
    rows = read_parquet(part / "results.parquet", columns=["condition", "seed"])
    for name in (rows.schema.metadata or {}).get(PART_TABLES, b"").decode().split():
        if not (file := part / f"{name}.parquet").exists():
            raise FolderError(f"{file} is missing. {RESTORE}")
    return rows
