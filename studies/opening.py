"""Chooses a study's run folder, and creates it, takes it up again or extends it."""

import contextlib
import datetime
import importlib.metadata
import json
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from slotlab.engine.lanes.native import Processor
from slotlab.reports.errors import FolderError
from slotlab.reports.folder import FORMAT_VERSION, Run
from slotlab.reports.names import default_folders
from slotlab.reports.release import RELEASE
from slotlab.reports.whole import whole, write_whole
from slotlab.studies.cluster import cores
from slotlab.studies.differences import differences
from slotlab.studies.extension import reopen_capped
from slotlab.studies.store import Store
from slotlab.studies.study import Study
from slotlab.studies.table_files import checked_home

LIBRARIES = ("slotlab", "torch", "llvmlite", "numba", "numpy", "ray", "pandas", "pyarrow", "scipy")
LOCK, MANIFEST = ".lock", "manifest.json"
MOST_SHOWN = 12  # differences


def choose_folder(study: Study, out: str | Path | None) -> Path:
    """`out`, or else among `runs/NAME`, `runs/NAME-2`, ... this study's, or one that it extends,
    or the first that is free."""
    if out is not None:
        _refuse_if_taken(Path(out).expanduser(), study)
        return Path(out).expanduser()
    taken: list[Path] = []
    for folder in default_folders(study.name):
        if _is_empty(folder):
            return next((own for own in taken if not _obstacle(own, study)), folder)
        if _fingerprint(folder) == study.fingerprint:
            return folder
        taken.append(folder)
    raise AssertionError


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
def open_store(study: Study, folder: Path) -> Iterator[Store]:
    """Each step can be cut short and done again. `study.toml` comes last, and makes it so."""
    with locked(folder):
        _refuse_if_taken(folder, study)
        record, files = folder / "study.toml", study.files()
        if not record.exists():
            write_whole(folder / MANIFEST, json.dumps(_manifest(study), indent=2))
        elif record.read_bytes() != files["study.toml"]:
            reopen_capped(Store(run := Run(folder)), study)
            if run.study.get("verify") != study.verify and study.verify is not None:
                (folder / "verdicts.parquet").unlink(missing_ok=True)
        for name in (name for name in study.tables if not (folder / name).exists()):
            with whole(folder / name) as draft:
                shutil.copyfile(checked_home(name), draft)
        for name, content in files.items():
            if not (folder / name).exists() or (folder / name).read_bytes() != content:
                write_whole(folder / name, content)
        if (run := Run(folder)).manifest["fingerprint"] != study.fingerprint:
            now: dict[str, Any] = {
                "format_version": FORMAT_VERSION,
                "fingerprint": study.fingerprint,
            }
            now |= {"tables": study.tables}
            write_whole(folder / MANIFEST, json.dumps(run.manifest | now, indent=2))
        yield Store(run)


def _is_empty(folder: Path) -> bool:
    try:
        ours = (LOCK, f".{MANIFEST}.draft")
        return not folder.exists() or all(path.name in ours for path in folder.iterdir())
    except NotADirectoryError:
        return False
    except OSError as error:
        raise FolderError(f"cannot use {folder}: {error.strerror}.") from None


def _fingerprint(folder: Path) -> str | None:
    try:
        return str(json.loads((folder / MANIFEST).read_bytes())["fingerprint"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _obstacle(folder: Path, study: Study) -> str:
    """Why the study cannot go in this folder, if it cannot."""
    if _is_empty(folder):
        return ""
    if not (folder / "study.toml").exists() or not _fingerprint(folder):
        return "" if _fingerprint(folder) == study.fingerprint else "other data"
    found = differences(study, Run(folder))
    more = [f"and {len(found) - MOST_SHOWN} more"] * (len(found) > MOST_SHOWN)
    return "\n  ".join(["other results:", *found[:MOST_SHOWN], *more]) if found else ""


def _refuse_if_taken(folder: Path, study: Study) -> None:
    if obstacle := _obstacle(folder, study):
        held, _, listed = obstacle.partition(":")
        advice = " Only more seeds, more conditions or a higher max_epochs extend it."
        raise FolderError(
            f"{folder} holds {held}, and was left as it is.{advice * bool(listed)} "
            f"Choose another --out.{listed}"
        )


def _manifest(study: Study) -> dict[str, Any]:
    processor = Processor.host()
    return {
        "format_version": FORMAT_VERSION,
        "fingerprint": study.fingerprint,
        "tables": study.tables,
        "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "versions": {"python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in LIBRARIES}
        | {"slotlab": RELEASE},
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "processor": processor.cpu,
            "cores": cores(),
            "lanes": processor.lanes,
        },
    }
