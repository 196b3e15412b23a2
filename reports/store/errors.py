"""The error of a folder that cannot be used."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

RESTORE = "Run the study again to restore it."


class FolderError(ValueError):
    """A folder cannot be read, or written, as asked. The message needs no traceback."""


@contextlib.contextmanager
def readable(path: Path, *damage: type[Exception]) -> Iterator[None]:
    """Name the file on an `OSError`, or on one of the errors by which its reader reports damage."""
    failures: tuple[type[Exception], ...] = (OSError, *damage)
    try:
        yield
    except (MemoryError, FolderError):
        raise
    except failures as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:200]
        advice = "" if isinstance(error, PermissionError) else f" {RESTORE}"
        raise FolderError(f"cannot read {path}: {cause.removesuffix('.')}.{advice}") from None
