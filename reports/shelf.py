"""A run folder's tables on disk: the merged files, and the blocks that were saved since."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from slotlab.reports.errors import FolderError


class Shelf:
    """It knows the blocks that were there when it was made."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.parts: dict[str, list[tuple[Path, np.ndarray]]] = defaultdict(list)  # by condition
        for file in sorted(path.glob("parts/*/results.parquet")):
            own = read_parquet(file, columns=["condition", "seed"])
            self.parts[own["condition"][0].as_py()].append((file.parent, own["seed"].to_numpy()))

    def files(self, name: str, condition: str, seeds: range | None = None) -> list[Path]:
        files = [
            part / f"{name}.parquet"
            for part, own in self.parts.get(condition, [])
            if seeds is None or (own.min() < seeds.stop and own.max() >= seeds.start)
        ]
        return [file for file in files if file.exists()]

    def read(
        self, name: str, condition: str | None = None, seeds: range | None = None
    ) -> list[pa.Table]:
        """In pieces, and in no order but that of each seed's own rows."""
        wanted = [] if condition is None else [("condition", "=", condition)]
        wanted_seeds = [("seed", ">=", seeds.start), ("seed", "<", seeds.stop)] if seeds else []
        conditions, tables = list(self.parts) if condition is None else [condition], []
        if (file := self.path / f"{name}.parquet").exists():
            merged = read_parquet(file, filters=[*wanted, *wanted_seeds] or None)
            for own in (own for own in conditions if own in self.parts):
                # A merge that was cut short leaves rows in both places.
                again = pc.field("seed").isin(np.concatenate([s for _, s in self.parts[own]]))
                merged = merged.filter(~(again & (pc.field("condition") == own)))
            tables.append(merged.replace_schema_metadata())
        for file in (file for own in conditions for file in self.files(name, own, seeds)):
            tables.append(read_parquet(file, filters=wanted_seeds or None))
        return tables


def read_parquet(path: Path, **options: Any) -> pa.Table:
    with readable(path):
        return pq.read_table(path, use_threads=False, **options)


@contextlib.contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise FolderError(f"cannot read {path}: {error}") from None
