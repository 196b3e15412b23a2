"""The files that a user's code reads, found by an audit hook on `open` or listed in `files`."""

import importlib.util
import os
import sys
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from slotlab.studies.code.libraries import is_installed
from slotlab.studies.digests import digest, file_digest, stat_signature

TRACKER_KEY = "__slotlab_data_files__"  # holds a `DataFiles` in a user module's builtins
MAX_UNLISTED_BYTES = 20_000_000  # total size of the files copied without being in `files`
SYSTEM_FOLDERS = ("/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib/", "/usr/share/zoneinfo/")
IGNORED_CALLERS = ("slotlab.studies", "slotlab.training", "slotlab.engine", "linecache")

Digests = Mapping[str, Collection[str]]  # base name of a file -> digests of files with that name


class CopiedFile(NamedTuple):
    origin: Path
    content: bytes


class DataFiles:
    """Tracks the data files read by one user file and the modules that it imports.

    Small files beside the code are copied, and the rest are recorded by digest. Once `frozen`, the
    study's fingerprint is fixed, so a file that is read for the first time goes in `late`.
    """

    def __init__(self, folder: Path, trained_with: Digests | None = None) -> None:
        self.roots = {folder: ""}  # code folder -> its relative path in a copy of the code
        self.copies: dict[str, CopiedFile] = {}  # by relative path in a copy of the code
        self.uncopied: dict[Path, str] = {}
        self.late: dict[Path, str] = {}
        self.problem = ""  # the last error, kept because the user's code may catch it
        self.frozen = trained_with is not None
        self._trained_with = trained_with or {}
        self._digests: dict[Path, str] = {}
        self._opened: set[Path] = set()
        self._written: set[Path] = set()
        self._bytes_left = MAX_UNLISTED_BYTES

    def add(self, path: Path, *, listed: bool = False) -> None:
        """Record a file's digest. Raises ValueError if it differs from the one recorded before."""
        if path in self._written or (now := file_digest(path)) is None:
            return
        trained_with = self._trained_with.get(path.name, [now])
        if self._digests.get(path, now) != now or now not in trained_with:
            self.problem = f"{path} has changed since the run began"
            raise ValueError(self.problem)
        is_new, self._digests[path] = path not in self._digests, now
        if self.frozen:
            self.late |= {path: now} if is_new else {}
        elif (is_new or listed) and not self._try_copy(path, listed):
            self.uncopied[path] = now

    def record_open(self, path: Path, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            self._written.add(path)
        else:
            self._opened.add(path)
            self.add(path)

    def opened_names(self) -> set[str]:
        return {path.name for path in self._opened}

    def check(self) -> None:
        """Raise if a file has changed, including one that native code opens past the audit hook."""
        for path in self._digests.keys() - self._opened:
            self.add(path)
        if self.problem:
            raise ValueError(self.problem)

    def is_intact(self) -> bool:
        """Whether each copied file is still at its origin, unchanged."""
        origins = (copy.origin for copy in self.copies.values())
        return all(file_digest(origin) == self._digests[origin] for origin in origins)

    def move_to(self, folder: Path) -> None:
        """Track the copied files at their paths under `folder`. The caller writes them there."""
        self.problem = ""
        for name, (origin, content) in self.copies.items():
            self._digests[folder / name] = self._digests[origin]
            self.copies[name] = CopiedFile(folder / name, content)

    def _try_copy(self, path: Path, listed: bool) -> bool:
        roots = [root for root in self.roots if path.is_relative_to(root)]
        if not roots:
            return False
        root = max(roots, key=lambda root: len(root.parts))
        name = Path(self.roots[root], path.relative_to(root))
        if not listed:
            size = (stat_signature(path) or (0, 0, 0))[2]
            # A hidden file may hold a secret, and run folders get shared.
            if size > self._bytes_left or any(part.startswith(".") for part in name.parts):
                return False
            self._bytes_left -= size
        self.copies[name.as_posix()] = copy = CopiedFile(path, path.read_bytes())
        self._digests[path] = digest(copy.content)
        self.uncopied.pop(path, None)
        return True


@cache
def install_audit_hook() -> None:
    """An audit hook cannot be removed, so this is called only for a study that has user code."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int):
        return
    if files := _tracker_of(sys._getframe().f_back):
        path = Path(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100
        if path.parent.name == "__pycache__" and path.suffix == ".pyc":
            path = Path(importlib.util.source_from_cache(str(path)))
        if not (is_installed(path) or str(path).startswith(SYSTEM_FOLDERS)):
            files.record_open(path, arguments[2])


def _tracker_of(frame: FrameType | None) -> DataFiles | None:
    """The tracker of the user code that caused this `open`, or None if user code did not."""
    while frame:
        if files := frame.f_builtins.get(TRACKER_KEY):
            return files  # type: ignore[no-any-return]
        if str(frame.f_globals.get("__name__")).startswith(IGNORED_CALLERS) or (
            frame.f_code.co_name == "<module>" and is_installed(Path(frame.f_code.co_filename))
        ):
            return None  # opened by slotlab, for a traceback, or by a library's import
        frame = frame.f_back
    return None
