"""Code that a run folder holds or names runs only if this user has run it before, or allows it.

The trust store is a list of digests in the user's data folder. A run folder cannot add to it.
"""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import platformdirs

from slotlab.reports.store.errors import FolderError
from slotlab.reports.store.names import shown_path, user_path
from slotlab.studies.digests import digest, file_digest
from slotlab.studies.errors import StudyError

MAX_SHOWN = 12
_TRUST_ALL = ContextVar("trusting", default=False)
_USER_NAMED_FILES = ContextVar[frozenset[Path]]("named", default=frozenset())
_UNSAVED: set[str] = set()  # entries kept for this session, if the store cannot be written


class UntrustedCode(StudyError, FolderError):
    """Raised before any of a run folder's untrusted code has run."""


@contextlib.contextmanager
def trusting(everything: bool, changes: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Within the `with`, trust all code if `everything`, and any file that `changes` names."""
    files = (str(value).rpartition(":")[0] for value in (changes or {}).values())
    named = frozenset(user_path(file).resolve() for file in files if file.endswith(".py"))
    tokens = _TRUST_ALL.set(everything), _USER_NAMED_FILES.set(named)
    try:
        yield
    finally:
        _TRUST_ALL.reset(tokens[0])
        _USER_NAMED_FILES.reset(tokens[1])


def is_run_folder(folder: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, TypeError):
        if "format_version" in json.loads((folder / "manifest.json").read_bytes()):
            return True
    return all(file_digest(folder / name) for name in ("study.toml", "events.parquet"))


def needs_trust(file: Path, folder: Path) -> bool:
    """Whether `file` was chosen by a run folder's study, and not by the user."""
    return file not in _USER_NAMED_FILES.get() and is_run_folder(folder)


def code_files(folder: Path) -> list[Path]:
    """Every file in `code/`, `code-2/` and so on. Data files count, since a pickle can run code."""
    paths = (path for code_folder in folder.glob("code*") for path in code_folder.rglob("*"))
    return sorted(
        path for path in paths if path.name != ".DS_Store" and (path.is_symlink() or path.is_file())
    )


def check_file(folder: Path, file: Path, source: bytes, name: str) -> None:
    """Raise `UntrustedCode` unless `file:name` and all of the folder's code files are trusted."""
    folder, entries = folder.resolve(), dict[str, str | None]()
    files = code_files(folder)
    for path in files:
        relative = path.relative_to(folder).as_posix()
        entries[relative] = None if path.is_symlink() else _entry(relative, file_digest(path))
    if file in files:
        relative = file.relative_to(folder).as_posix()
        if not _untrusted(entries) or _TRUST_ALL.get():
            entries[f"{relative}:{name}"] = _entry(f"{relative}:{name}", digest(source))
    else:  # slotlab never writes such a study, and cannot tell what lies beside the file
        entries[str(file)] = None
    _require(folder, entries)


def check_module(folder: Path, file: Path, source: bytes) -> None:
    """Raise `UntrustedCode` unless a module that a run folder's code imports is trusted."""
    folder = folder.resolve()
    relative = file.relative_to(folder).as_posix() if file.is_relative_to(folder) else str(file)
    _require(folder, {relative: _entry(relative, digest(source))})


def check_environments(folder: Path, document: Any) -> None:
    ids = importing_environments(document)
    _require(folder, {f"the module that env = {name!r} imports": _entry(name, "") for name in ids})


def importing_environments(node: Any, key: str = "") -> Iterator[str]:
    """NeuroGym ids of the form `module:Name-v0`, which import a module, anywhere in a study."""
    if isinstance(node, dict):
        for name, value in node.items():
            yield from importing_environments(value, key if key == "env" else name.split(".")[-1])
    elif isinstance(node, list):
        for value in node:
            yield from importing_environments(value, key)
    elif key == "env" and ":" in str(node):
        yield str(node)


def remember(files: Mapping[str, bytes], environments: Iterable[str]) -> None:
    """Add code that the user runs to the store. `files` is by run-folder path or `path:Name`."""
    entries = [_entry(relative, digest(content)) for relative, content in files.items()]
    _save({*entries, *(_entry(name, "") for name in environments)})


def _require(folder: Path, entries: Mapping[str, str | None]) -> None:
    """Raise unless every entry is trusted. An entry of None needs `--trust` every time."""
    if not (untrusted := _untrusted(entries)):
        return
    if _TRUST_ALL.get():
        _save({entry for entry in entries.values() if entry})
        return
    shown = [name if name.isprintable() else ascii(name) for name in untrusted[:MAX_SHOWN]]
    more = f", and {len(untrusted) - MAX_SHOWN} more" if len(untrusted) > MAX_SHOWN else ""
    raise UntrustedCode(
        f"{shown_path(folder)} has code that you have not run before, and it would run with your "
        f"permissions. Read {', '.join(shown)}{more}. To allow it, add --trust, or in Python "
        "trust=True."
    )


def _untrusted(entries: Mapping[str, str | None]) -> list[str]:
    trusted = _trusted_entries() if entries else set()
    return [name for name, entry in entries.items() if entry not in trusted]


def _entry(relative: str, content_digest: str | None) -> str:
    return digest(os.fsencode(ascii((relative, content_digest))))


def _store_path() -> Path:
    return platformdirs.user_data_path("slotlab") / "trusted-code.txt"


def _trusted_entries() -> set[str]:
    try:
        return {*_store_path().read_text("ascii", errors="replace").split(), *_UNSAVED}
    except OSError:
        return set(_UNSAVED)


def _save(entries: set[str]) -> None:
    if not (entries and (new := entries - _trusted_entries())):
        return
    try:
        _store_path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _store_path().open("a", encoding="ascii") as file:
            file.write("".join(f"\n{entry}" for entry in sorted(new)) + "\n")
    except OSError:
        _UNSAVED.update(new)
