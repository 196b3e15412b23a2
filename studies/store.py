"""Writes a run folder. Every file appears whole or not at all."""

import contextlib
import datetime
import importlib.metadata
import json
import platform
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
from filelock import FileLock, Timeout

from slotlab.engine.lanes.native import Processor
from slotlab.engine.rule import Population
from slotlab.reports.errors import FolderError
from slotlab.reports.folder import COLUMNS, FORMAT_VERSION, Run, default_folders, schema
from slotlab.reports.generalisation import result_columns
from slotlab.studies.jobs import Job, cores
from slotlab.studies.study import Study

LIBRARIES = ("slotlab", "torch", "llvmlite", "numba", "numpy", "ray", "pandas", "pyarrow", "scipy")
LOCK = ".lock"


def choose_folder(study: Study, out: str | Path | None) -> Path:
    """`out`, or else the first of `runs/NAME`, `runs/NAME-2`, ... that holds nothing else."""
    fingerprint = study.fingerprint()
    if out is not None:
        _refuse_if_taken(Path(out).expanduser(), fingerprint)
        return Path(out).expanduser()
    return next(folder for folder in default_folders(study.name) if _is_free(folder, fingerprint))


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out of the folder."""
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise FolderError(f"another process is writing to {folder}.") from None
    except OSError as error:
        raise FolderError(f"cannot write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def open_store(study: Study, folder: Path) -> Iterator["Store"]:
    """Create the folder, or take up an unfinished one."""
    with locked(folder):
        _refuse_if_taken(folder, study.fingerprint())
        manifest = {"manifest.json": json.dumps(_manifest(study), indent=2).encode()}
        for name, content in (manifest | study.files()).items():
            if not (folder / name).exists():
                with _whole(folder / name) as draft:
                    draft.write_bytes(content)
        yield Store(study, Run(folder))


class Store:
    def __init__(self, study: Study, run: Run) -> None:
        self.study, self.run = study, run

    def missing(self) -> dict[str, list[int]]:
        saved = dict(iter(self.run.read("results").groupby("condition")["seed"]))
        return {
            condition.name: np.setdiff1d(self.study.seeds, saved.get(condition.name, [])).tolist()
            for condition in self.study.conditions
        }

    def save(
        self, job: Job, news: Sequence[Mapping[str, pa.Table]], learners: Mapping[int, Population]
    ) -> None:
        """Save a finished block. Its results come last, and mark the rest as complete."""
        folder = self.run.learner_folder(job.condition.name)
        seeds = f"{job.seeds[0]}-{job.seeds[-1]}"
        for units, population in learners.items():
            with _whole(folder / f"{seeds}.{units}.safetensors") as draft:
                arrays = {key: np.ascontiguousarray(array) for key, array in population.items()}
                draft.write_bytes(safetensors.numpy.save(arrays))
        part = self.run.path / "parts" / f"{folder.name}-{seeds}"
        tables = {
            name: pa.concat_tables((own[name] for own in news), promote_options="default")
            for name in sorted(COLUMNS, key=lambda name: name == "results")
        }
        if job.condition.suites or job.condition.relearning:
            suites, relearning = (tables[name].to_pandas() for name in ("suites", "relearning"))
            columns = result_columns(
                suites, relearning, job.condition.suites, job.condition.training["max_epochs"]
            )
            for key, values in columns.reindex(tables["results"]["seed"].to_numpy()).items():
                tables["results"] = tables["results"].append_column(key, pa.array(values))
        for name, table in tables.items():
            with _whole(part / f"{name}.parquet") as draft:
                pq.write_table(table, draft)

    def merge(self) -> None:
        """Fold the saved blocks into the folder's tables."""
        if parts := self.run.saved_parts():
            for name in COLUMNS:
                write_table(self.run, name, self.run.read(name))
            for part in parts:
                (part / "results.parquet").unlink()
        shutil.rmtree(self.run.path / "parts", ignore_errors=True)


def write_table(run: Run, name: str, table: pd.DataFrame) -> None:
    with _whole(run.path / f"{name}.parquet") as draft:
        table.to_parquet(draft, index=False)


def as_table(name: str, condition: str, columns: Mapping[str, Any] | None) -> pa.Table:
    """A block's rows, in the types of the run folder."""
    if not columns:
        return schema(name).empty_table()
    labels = pa.repeat(condition, len(columns["seed"]))
    return pa.table({"condition": labels, **columns}, schema=schema(name, columns))


def _is_free(folder: Path, fingerprint: str) -> bool:
    """Whether the folder is empty, or holds this very study."""
    manifest = folder / "manifest.json"
    try:
        if manifest.is_file():
            return bool(json.loads(manifest.read_bytes())["fingerprint"] == fingerprint)
        ours = (LOCK, f".{manifest.name}.draft")
        return not folder.exists() or all(path.name in ours for path in folder.iterdir())
    except (ValueError, KeyError, TypeError, NotADirectoryError):
        return False
    except OSError as error:
        raise FolderError(f"cannot use {folder}: {error.strerror}.") from None


def _refuse_if_taken(folder: Path, fingerprint: str) -> None:
    if not _is_free(folder, fingerprint):
        held = "other results" if (folder / "manifest.json").exists() else "other data"
        raise FolderError(f"{folder} holds {held}, and was left as it is. Choose another --out.")


@contextlib.contextmanager
def _whole(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _manifest(study: Study) -> dict[str, Any]:
    processor = Processor.host()
    return {
        "format_version": FORMAT_VERSION,
        "fingerprint": study.fingerprint(),
        "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "versions": {"python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in LIBRARIES},
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "processor": processor.cpu,
            "cores": cores(),
            "lanes": processor.lanes,
        },
    }
