"""Files that appear whole or not at all."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from slotlab.reports.store.errors import FolderError

LONGEST_DRAFT = 60  # characters, so that a draft's name fits wherever the file's does


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block ends without an error."""
    draft = path.with_name(f".{path.name[-LONGEST_DRAFT:]}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)  # it could be a link to some other file
        yield draft
        draft.replace(path)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise ReadOnly(f"cannot write {path}: {error.strerror}.") from None
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


class ReadOnly(FolderError, OSError):
    """A file cannot be written. Callers to whom it is optional can catch it as `OSError`."""


def atomic_write(path: Path, content: bytes | str) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
