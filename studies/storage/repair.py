"""Makes a damaged run folder into an unfinished one, so that running its study restores it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from slotlab.reports.store.arrays import block_files, read_arrays
from slotlab.reports.store.atomic import atomic_write
from slotlab.reports.store.errors import FolderError
from slotlab.reports.store.folder import Run
from slotlab.reports.store.stored_tables import StoredTables, check_part, read_parquet
from slotlab.studies.digests import digest, file_digest
from slotlab.studies.storage.extension import DERIVED
from slotlab.studies.storage.manifest import read_manifest
from slotlab.studies.storage.store import Store
from slotlab.studies.work import block_tables
from slotlab.training.tables import TABLES

SET_ASIDE = "damaged"  # holds what could still be read, until the run is complete again


def repair(folder: Path) -> None:
    """Remove what cannot be read, and the results of the learners that it belonged to."""
    manifest = read_manifest(folder)
    for name in ("study", "chosen"):
        path, text = folder / f"{name}.toml", manifest.get(name)
        if text is None:
            path.unlink(missing_ok=True)
        elif file_digest(path) != digest(text.encode()):
            atomic_write(path, text)
    for path in folder.glob("*.parquet"):
        if path.stem in TABLES and TABLES[path.stem].source != "training" and not _can_read(path):
            path.unlink()
    if "chosen" in manifest and not (path := folder / "search.parquet").exists():
        atomic_write(path, pd.DataFrame(columns=["condition", "seed"]).to_parquet())  # none is done
    for kind in ("checkpoints", "continuations", "search"):
        for path in folder.glob(f"{kind}/*/*.safetensors"):
            if not _can_read(path):
                path.unlink()
    for path in folder.glob("parts/*/results.parquet"):
        try:
            check_part(path.parent)
        except FolderError:
            shutil.rmtree(path.parent)
    run = Run(folder)
    if not _has_its_tables(run):
        _set_aside(folder)
    _drop_lost_learners(run)


def _can_read(path: Path) -> bool:
    try:
        (read_parquet if path.suffix == ".parquet" else read_arrays)(path)
    except FolderError:
        return False
    return True


def _has_its_tables(run: Run) -> bool:
    stored = StoredTables(run.path, run.table_names)
    try:
        for name in block_tables():
            stored.check(name)
    except FolderError:
        return False
    return True


def _set_aside(folder: Path) -> None:
    """Move the tables and learners to `damaged/`. A lost table held rows of every learner."""
    (aside := folder / SET_ASIDE).mkdir(exist_ok=True)
    tables = [*DERIVED, *sorted(block_tables(), key=lambda name: name != "results")]
    for name in ("parts", *(f"{table}.parquet" for table in tables), "learners", "continuations"):
        if (folder / name).exists():
            shutil.rmtree(aside / name, ignore_errors=True)
            (folder / name).replace(aside / name)


def _drop_lost_learners(run: Run) -> None:
    lost, finished = {}, dict(iter(run.read("results").groupby("condition")["seed"]))
    for condition in run.settings:
        left = np.asarray(finished.get(condition, []))
        for block in block_files(run.folder_of("learners", condition)):
            try:
                left = np.setdiff1d(left, read_arrays(block.path)["seed"])
            except FolderError:
                block.path.unlink()
        if len(left):
            lost[condition] = left
    if lost:
        for name in DERIVED:
            (run.path / f"{name}.parquet").unlink(missing_ok=True)
        Store(run).merge(without=lost)
