"""Chooses a study's run folder, and creates it, takes it up again or extends it."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from slotlab.reports.store.atomic import atomic_path, atomic_write
from slotlab.reports.store.errors import FolderError
from slotlab.reports.store.folder import Run
from slotlab.reports.store.names import default_folders, user_path
from slotlab.reports.store.release import RELEASE
from slotlab.studies.config.study import Study
from slotlab.studies.config.tables.table_files import checked_table_path
from slotlab.studies.digests import digest, file_digest
from slotlab.studies.storage.differences import differences
from slotlab.studies.storage.extension import reopen_capped
from slotlab.studies.storage.manifest import MANIFEST, read_manifest, record_study
from slotlab.studies.storage.repair import repair
from slotlab.studies.storage.store import Store

LOCK = ".lock"
MOST_SHOWN = 12  # differences


def choose_folder(study: Study, out: str | Path | None) -> Path:
    """The folder to run the study in: `out`, if it is given.

    Otherwise, among `runs/NAME`, `runs/NAME-2`, ...: this study's, one it extends, or a free one.
    """
    if out is not None:
        _refuse_if_taken(folder := user_path(out), study)
        return folder
    taken: list[Path] = []
    for folder in default_folders(study.name):
        if _is_empty(folder):
            return next((old for old in taken if not _obstacle(old, study)), folder)
        is_same = read_manifest(folder).get("fingerprint") == study.fingerprint
        if is_same and not _obstacle(folder, study):
            return folder
        taken.append(folder)
    raise AssertionError


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out of the folder."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (lock := FileLock(folder / LOCK, timeout=0)).acquire()
    except Timeout:
        raise FolderError(f"another process is writing to {folder}.") from None
    except OSError as error:
        raise FolderError(f"cannot write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def open_store(study: Study, folder: Path) -> Iterator[Store]:
    """Lock the folder, then create, repair or extend it for this study.

    Each step can be interrupted and done again, since the manifest says which study is held.
    """
    with locked(folder):
        _refuse_if_taken(folder, study)
        study.remember_as_trusted()
        if not read_manifest(folder):
            record_study(folder, study)
        for name in study.tables:
            if file_digest(folder / name) != file_digest(home := checked_table_path(name)):
                with atomic_path(folder / name) as draft:
                    shutil.copyfile(home, draft)
        document = (files := study.files()).pop("study.toml")
        for name, content in files.items():
            if file_digest(folder / name) != digest(content):
                atomic_write(folder / name, content)
        repair(folder)
        if (run := Run(folder)).manifest["fingerprint"] != study.fingerprint:
            reopen_capped(Store(run), study)
            if run.study.get("verify") != study.verify and study.verify is not None:
                (folder / "verdicts.parquet").unlink(missing_ok=True)
            atomic_write(folder / "study.toml", document)
        record_study(folder, study)
        yield Store(Run(folder))


def _is_empty(folder: Path) -> bool:
    try:
        return set(os.listdir(folder)) <= {LOCK, f".{MANIFEST}.draft"}  # noqa: PTH208
    except FileNotFoundError:
        return True
    except NotADirectoryError:
        return not folder.exists()
    except OSError as error:
        raise FolderError(f"cannot use {folder}: {error.strerror}.") from None


def _obstacle(folder: Path, study: Study) -> str:
    """Why the study cannot go in this folder, if it cannot."""
    if _is_empty(folder):
        return ""
    advice = "and was left as it is. Choose another --out."
    damaged = f"has a missing or damaged {MANIFEST}, so what trained it is not known, {advice}"
    if not (manifest := read_manifest(folder)):
        return damaged if (folder / "learners").is_dir() else f"holds other data, {advice}"
    if "study" not in manifest or manifest["versions"]["slotlab"] != RELEASE:
        return (
            f"was trained by slotlab version {manifest['versions']['slotlab']}, whose numbers "
            f"version {RELEASE} may not give, {advice}"
        )
    try:
        found = differences(study, folder, manifest)
    except (ValueError, LookupError, TypeError, AttributeError):
        return damaged
    if not found:
        return ""
    if len(found) > MOST_SHOWN:
        found[MOST_SHOWN:] = [f"and {len(found) - MOST_SHOWN} more"]
    lead = (
        "holds other results, and was left as it is. Only more seeds, more conditions or a higher "
        "max_epochs extend it. Choose another --out."
    )
    return "\n  ".join([lead, *found])


def _refuse_if_taken(folder: Path, study: Study) -> None:
    if obstacle := _obstacle(folder, study):
        raise FolderError(f"{folder} {obstacle}")
