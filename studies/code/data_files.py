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
from slotlab.studies.digests import digest, file_digest, stamp

WATCHER = "__slotlab_data_files__"  # in the builtins of a user's module
MOST_UNLISTED = 20_000_000  # bytes that are copied without being listed
SYSTEM_FOLDERS = ("/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib/", "/usr/share/zoneinfo/")
NOT_THE_USERS = ("slotlab.studies", "slotlab.training", "slotlab.engine", "linecache")

Digests = Mapping[str, Collection[str]]  # by a file's own name, the digests of files so called


class Copy(NamedTuple):
    origin: Path
    content: bytes


class DataFiles:
    """What one file of the user's, with its imports, has read.

    A small file beside the code is copied. Any other is known by its digest. After `freeze`, the
    study's identity is settled, and a file that is read for the first time is `late`.
    """

    def __init__(self, home: Path, trained_with: Digests | None = None) -> None:
        self.roots = {home: ""}  # folders of code, and their places in a copy
        self.copies: dict[str, Copy] = {}  # by their paths in a copy
        self.uncopied: dict[Path, str] = {}
        self.late: dict[Path, str] = {}
        self.problem = ""  # kept, since the user's code may swallow the exception
        self.frozen = trained_with is not None
        self._trained_with = trained_with or {}
        self._digests: dict[Path, str] = {}
        self._opened: set[Path] = set()
        self._written: set[Path] = set()
        self._room = MOST_UNLISTED

    def add(self, path: Path, *, listed: bool = False) -> None:
        """Record a file, or check that it is as it was when it was recorded."""
        if path in self._written or (now := file_digest(path)) is None:
            return
        known = self._digests.get(path, now), self._trained_with.get(path.name, [now])
        if known[0] != now or now not in known[1]:
            self.problem = f"{path} has changed since the run began"
            raise ValueError(self.problem)
        is_new, self._digests[path] = path not in self._digests, now
        if self.frozen:
            self.late |= {path: now} if is_new else {}
        elif (is_new or listed) and not self._copied(path, listed):
            self.uncopied[path] = now

    def opened(self, path: Path, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            self._written.add(path)
        else:
            self._opened.add(path)
            self.add(path)

    def opened_names(self) -> set[str]:
        return {path.name for path in self._opened}

    def check(self) -> None:
        """Raise if a file has changed. Those that compiled code opens are seen only here."""
        for path in self._digests.keys() - self._opened:
            self.add(path)
        if self.problem:
            raise ValueError(self.problem)

    def is_intact(self) -> bool:
        """Whether each copied file is still at its origin, unchanged."""
        origins = (copy.origin for copy in self.copies.values())
        return all(file_digest(origin) == self._digests[origin] for origin in origins)

    def move_to(self, home: Path) -> None:
        """Write the copies in a new folder, from which the code will now read them."""
        self.problem = ""
        for name, (origin, content) in self.copies.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(content)
            self._digests[home / name] = self._digests[origin]
            self.copies[name] = Copy(home / name, content)

    def _copied(self, path: Path, listed: bool) -> bool:
        roots = [root for root in self.roots if path.is_relative_to(root)]
        if not roots:
            return False
        root = max(roots, key=lambda root: len(root.parts))
        name = Path(self.roots[root], path.relative_to(root))
        if not listed:
            size = (stamp(path) or (0, 0, 0))[2]
            # A hidden file may hold a secret, and run folders get shared.
            if size > self._room or any(part.startswith(".") for part in name.parts):
                return False
            self._room -= size
        self.copies[name.as_posix()] = copy = Copy(path, path.read_bytes())
        self._digests[path] = digest(copy.content)
        self.uncopied.pop(path, None)
        return True


@cache
def watch_opens() -> None:
    """An audit hook cannot be removed, so it is added only once a study has code of the user's."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int):
        return
    if files := _watcher(sys._getframe().f_back):
        path = Path(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100
        if path.parent.name == "__pycache__" and path.suffix == ".pyc":
            path = Path(importlib.util.source_from_cache(str(path)))
        if not (is_installed(path) or str(path).startswith(SYSTEM_FOLDERS)):
            files.opened(path, arguments[2])


def _watcher(frame: FrameType | None) -> DataFiles | None:
    """That of the user's code on whose behalf a file is being opened, if it is."""
    while frame:
        if files := frame.f_builtins.get(WATCHER):
            return files  # type: ignore[no-any-return]
        if str(frame.f_globals.get("__name__")).startswith(NOT_THE_USERS) or (
            frame.f_code.co_name == "<module>" and is_installed(Path(frame.f_code.co_filename))
        ):
            return None  # slotlab's own work, a traceback, or a library that is being imported
        frame = frame.f_back
    return None
