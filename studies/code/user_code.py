"""A user's own class or function, named in a study as `file.py:Name`."""

import contextlib
import functools
import glob
import os
import re
import traceback
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from slotlab.reports.store.names import user_path
from slotlab.studies.code import trust
from slotlab.studies.code.caches import clear_study_caches
from slotlab.studies.code.data_files import Digests
from slotlab.studies.code.snapshot import PACKAGE_PREFIX, Snapshot
from slotlab.studies.digests import stat_signature
from slotlab.studies.errors import StudyError, unknown

CODE_KEYS = ("kind", "rule", "donor", "optimizer")  # study keys whose value may name a file
MAX_LISTED_BYTES = 200_000_000  # total size of a study's `files`


@dataclass
class _LoadedFiles:
    """The files that have been read for the study, or the run folder, that is in use."""

    owner: object = None
    trained_with: Digests | None = None
    snapshots: dict[Path, Snapshot] = field(default_factory=dict)
    allowed: set[tuple[Path, str]] = field(default_factory=set)
    executing: bool = False


_loaded = _LoadedFiles()


@dataclass(frozen=True)
class UserCode:
    """A name in a snapshot of a file, so that editing the file cannot change a running study."""

    path: Path
    name: str
    snapshot: Snapshot

    @staticmethod
    def read(reference: str, folder: Path) -> "UserCode":
        """Read `file.py:Name` relative to `folder`. Code from a run folder must be trusted."""
        file, colon, name = reference.rpartition(":")
        if not colon or not file.endswith(".py"):
            raise StudyError(
                f"{reference!r} should name a file and what it defines, as in my_cell.py:Cell."
            )
        code = UserCode.of(folder / user_path(file), name)
        if (code.path, name) not in _loaded.allowed:
            if trust.needs_trust(code.path, folder):
                trust.check_file(folder, code.path, code.source, name)
                code.snapshot.guard = functools.partial(trust.check_module, folder)
            _loaded.allowed.add((code.path, name))
        return code

    @staticmethod
    def of(path: Path, name: str) -> "UserCode":
        try:
            snapshot = _loaded.snapshots.get(path := Path(os.path.realpath(path)))
            if snapshot and (snapshot.data.frozen or snapshot.source == path.read_bytes()):
                return UserCode(path, name, snapshot)
            if snapshot:
                forget_loaded()
            if path.exists() and not path.is_file():
                raise StudyError(f"{path} is not a file.")
            snapshot = Snapshot(path, path.read_bytes(), None, _loaded.trained_with)
        except OSError as error:
            raise StudyError(f"cannot read {path}: {error.strerror}.") from None
        _loaded.snapshots[path] = snapshot
        return UserCode(path, name, snapshot)

    @property
    def source(self) -> bytes:
        return self.snapshot.source

    @property
    def is_current(self) -> bool:
        """Whether this code was read for the study that is now in use."""
        return _loaded.snapshots.get(self.path) is self.snapshot

    def definitions(self) -> dict[str, Any]:
        """Execute the file, and return its classes and functions by name."""
        _loaded.executing = True
        try:
            with user_errors(self):
                module = self.snapshot.main()
        finally:
            _loaded.executing = False
        kinds = type | types.FunctionType
        return {name: value for name, value in vars(module).items() if isinstance(value, kinds)}

    def load(self) -> Any:
        if self.name not in (found := self.definitions()):
            raise unknown("name", self.name, found, f"{self.path.name}:")
        return found[self.name]


@contextlib.contextmanager
def user_errors(*suspects: UserCode | None, beside: UserCode | None = None) -> Iterator[None]:
    """Turn an exception or a `sys.exit` into a `StudyError` that shows the user's line.

    With no user line in the traceback, the message names the `suspects`, but never `beside`.
    """
    named = [suspect for suspect in suspects if suspect]
    try:
        yield
    except (Exception, SystemExit) as error:
        files = {path for each in (*named, beside) if each for path in each.snapshot.paths()}
        frames = traceback.extract_tb(error.__traceback__)
        user_frames = [frame for frame in frames if Path(frame.filename) in files]
        if isinstance(error, StudyError) or not (named or user_frames):
            raise
        where = " or ".join(f"{each.path.name}:{each.name}".removesuffix(":") for each in named)
        if user_frames:
            last = user_frames[-1]
            where = f"{Path(last.filename).name}, line {last.lineno} ({last.line})"
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        cause = re.sub(rf"{PACKAGE_PREFIX}\w+\.", "", f"{kind}{error}")
        if isinstance(error, SystemExit):
            cause = (
                f"it called sys.exit({error.code!r}). What only a script should do belongs under "
                '`if __name__ == "__main__":`'
            )
        raise StudyError(f"{where}: {cause}") from error


def add_listed_files(names: Sequence[str], folder: Path) -> None:
    """Record the study's `files` as data of its code. Files beside the code are copied."""
    snapshots = [each for each in _loaded.snapshots.values() if each.path.suffix == ".py"]
    if names and not snapshots:
        raise StudyError("files lists data for your own code, but the study names no Python file.")
    size = 0
    for path in dict.fromkeys(path for name in names for path in _expand(name, folder)):
        try:
            size += path.stat().st_size
            path.open("rb").close()
        except OSError as error:
            raise StudyError(f"files: cannot read {path}: {error.strerror}.") from None
        if size > MAX_LISTED_BYTES:
            raise StudyError(f"files: they pass the limit of {MAX_LISTED_BYTES // 10**6} MB.")
        beside = [each for each in snapshots if any(map(path.is_relative_to, each.data.roots))]
        for snapshot in beside or snapshots:
            snapshot.data.add(path, listed=True)


def _expand(name: str, folder: Path) -> list[Path]:
    """The files that an entry of `files` names: a file, a folder or a glob pattern."""
    folder = folder.resolve()
    name = str(user_path(name))
    if (path := Path(os.path.normpath(folder / name))).is_file():
        return [path]
    pattern = f"{glob.escape(name)}/**" if path.is_dir() else name
    matches = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    paths = sorted(Path(os.path.normpath(folder / match)) for match in matches)
    if not (files := [path for path in paths if path.is_file()]):
        raise StudyError(f"files: cannot read {path}: there is no such file.")
    return files


def require_trust(folder: Path, tables: Any) -> None:
    """Raise `UntrustedCode` unless all the code that a run folder's tables name is trusted."""
    trust.check_environments(folder, tables)
    for reference in references_in(tables):
        file, _, name = reference.rpartition(":")
        if stat_signature(folder / user_path(file)):
            UserCode.read(reference, folder)
        elif stat_signature(path := user_path(file).absolute()):
            trust.check_file(folder, path, b"", name)


def forget_loaded(owner: object = None, trained_with: Digests | None = None) -> None:
    """Make the next load read the user's files again, unless they were read for this `owner`.

    For a run folder's code, `trained_with` gives the digests that its data files must still have.
    """
    global _loaded
    if _loaded.executing:
        raise ValueError(
            'a study cannot run while its file is read. Put it under `if __name__ == "__main__":`'
        )
    if owner is None or owner != _loaded.owner:
        if _loaded.snapshots:
            clear_study_caches()
        _loaded = _LoadedFiles(owner, trained_with)


def is_reference(kind: Any) -> bool:
    return isinstance(kind, str) and (":" in kind or kind.lower().endswith((".py", ".toml")))


def references_in(node: Any) -> Iterator[str]:
    """Each `file.py:Name` in a value, a list or a table."""
    if isinstance(node, dict | list | tuple):
        for value in node.values() if isinstance(node, dict) else node:
            yield from references_in(value)
    elif isinstance(node, str) and re.fullmatch(r"(?s).*\.py:\w*", node):
        yield node
