"""Digests of bytes and of files."""

import functools
import hashlib
import stat
from pathlib import Path

Stamp = tuple[int, int, int, int]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def stat_signature(path: Path) -> Stamp | None:
    """File metadata that any write changes, even one that restores mtime. None if not a file."""
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(found.st_mode):
        return None
    return found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino


def file_digest(path: Path) -> str | None:
    """A file's SHA-256, cached until the file changes. None if it is not a readable file."""
    try:
        return _file_digest(path, now) if (now := stat_signature(path)) else None
    except OSError:
        return None


@functools.lru_cache(maxsize=100_000)
def _file_digest(path: Path, _: Stamp) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
