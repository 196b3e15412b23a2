"""Code that a run folder holds or names runs only if this user has run it before, or says so.

The record is a list of digests in the user's own data folder. Nothing in a run folder adds to it.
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

MOST_NAMED = 12
_TRUSTING = ContextVar("trusting", default=False)
_NAMED = ContextVar[frozenset[Path]]("named", default=frozenset())
_UNSAVED: set[str] = set()  # where the data folder cannot be written, it lasts for the session


class UntrustedCode(StudyError, FolderError):
    """None of the code has been run."""


@contextlib.contextmanager
def trusting(everything: bool, changes: Mapping[str, Any] | None = None) -> Iterator[None]:
    """What the user has allowed in this call: any code, or files that their own `changes` name."""
    files = (str(value).rpartition(":")[0] for value in (changes or {}).values())
    named = frozenset(user_path(file).resolve() for file in files if file.endswith(".py"))
    tokens = _TRUSTING.set(everything), _NAMED.set(named)
    try:
        yield
    finally:
        _TRUSTING.reset(tokens[0])
        _NAMED.reset(tokens[1])


def is_run_folder(folder: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, TypeError):
        if "format_version" in json.loads((folder / "manifest.json").read_bytes()):
            return True
    return all(file_digest(folder / name) for name in ("study.toml", "events.parquet"))


def needs_trust(file: Path, folder: Path) -> bool:
    """Whether a file that a study in this folder names is the folder's choice, not the user's."""
    return file not in _NAMED.get() and is_run_folder(folder)


def code_files(folder: Path) -> list[Path]:
    """All that is in `code/`, `code-2/` and so on. Data count, since a pickle is code too."""
    paths = (path for home in folder.glob("code*") for path in home.rglob("*"))
    return sorted(
        path for path in paths if path.name != ".DS_Store" and (path.is_symlink() or path.is_file())
    )


def check_file(folder: Path, file: Path, source: bytes, name: str) -> None:
    """Before `file.py:name` is run: it, and all that could be imported from beside it."""
    folder, marks = folder.resolve(), dict[str, str | None]()
    files = code_files(folder)
    for path in files:
        place = path.relative_to(folder).as_posix()
        marks[place] = None if path.is_symlink() else _mark(place, file_digest(path))
    if file in files:
        place = file.relative_to(folder).as_posix()
        if not _unknown(marks) or _TRUSTING.get():
            marks[f"{place}:{name}"] = _mark(f"{place}:{name}", digest(source))
    else:  # slotlab never writes such a study, and cannot tell what lies beside the file
        marks[str(file)] = None
    _require(folder, marks)


def check_module(folder: Path, file: Path, source: bytes) -> None:
    """Before a folder's code imports a module. `check_file` has covered those in `code/`."""
    folder = folder.resolve()
    place = file.relative_to(folder).as_posix() if file.is_relative_to(folder) else str(file)
    _require(folder, {place: _mark(place, digest(source))})


def check_environments(folder: Path, document: Any) -> None:
    ids = importing_environments(document)
    _require(folder, {f"the module that env = {name!r} imports": _mark(name, "") for name in ids})


def importing_environments(node: Any, key: str = "") -> Iterator[str]:
    """NeuroGym ids of the form `module:Name-v0`, wherever they stand in a study."""
    if isinstance(node, dict):
        for name, value in node.items():
            yield from importing_environments(value, key if key == "env" else name.split(".")[-1])
    elif isinstance(node, list):
        for value in node:
            yield from importing_environments(value, key)
    elif key == "env" and ":" in str(node):
        yield str(node)


def remember(files: Mapping[str, bytes], environments: Iterable[str]) -> None:
    """The user is running these, given by their paths in a run folder or as `path:Name`."""
    marks = [_mark(place, digest(content)) for place, content in files.items()]
    _save({*marks, *(_mark(name, "") for name in environments)})


def _require(folder: Path, marks: Mapping[str, str | None]) -> None:
    """A mark of None can never be remembered."""
    if not (unknown := _unknown(marks)):
        return
    if _TRUSTING.get():
        _save({mark for mark in marks.values() if mark})
        return
    shown = [name if name.isprintable() else ascii(name) for name in unknown[:MOST_NAMED]]
    more = f", and {len(unknown) - MOST_NAMED} more" if len(unknown) > MOST_NAMED else ""
    raise UntrustedCode(
        f"{shown_path(folder)} has code that you have not run before, and it would run with your "
        f"permissions. Read {', '.join(shown)}{more}. To allow it, add --trust, or in Python "
        "trust=True."
    )


def _unknown(marks: Mapping[str, str | None]) -> list[str]:
    known = _known() if marks else set()
    return [name for name, mark in marks.items() if mark not in known]


def _mark(place: str, content_digest: str | None) -> str:
    return digest(os.fsencode(ascii((place, content_digest))))


def _record() -> Path:
    return platformdirs.user_data_path("slotlab") / "trusted-code.txt"


def _known() -> set[str]:
    try:
        return {*_record().read_text("ascii", errors="replace").split(), *_UNSAVED}
    except OSError:
        return set(_UNSAVED)


def _save(marks: set[str]) -> None:
    if not (marks and (new := marks - _known())):
        return
    try:
        _record().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _record().open("a", encoding="ascii") as file:
            file.write("".join(f"\n{mark}" for mark in sorted(new)) + "\n")
    except OSError:
        _UNSAVED.update(new)
