"""How folders, paths and seeds are spelt."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from slotlab.reports.store.errors import FolderError

LONGEST_SLUG = 220  # bytes, which leaves room for a block's seeds in a name of 255


def user_path(path: str | Path) -> Path:
    """Check a path and expand `~`. `Path.expanduser` would raise at a name such as `~draft`."""
    try:
        if b"\0" in os.fsencode(path):
            raise FolderError(f"cannot use {str(path)!r}: a path holds no null character.")
    except UnicodeEncodeError:
        raise FolderError(
            f"cannot use {str(path)!a} in this locale. Start Python with PYTHONUTF8=1."
        ) from None
    return Path(os.path.expanduser(path))  # noqa: PTH111


def shown_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def ranges(numbers: Iterable[int]) -> list[range]:
    """`[0, 1, 2, 7]` gives `[range(0, 3), range(7, 8)]`."""
    steps = itertools.groupby(enumerate(sorted(numbers)), lambda at: at[1] - at[0])
    return [range(run[0][1], run[-1][1] + 1) for run in (list(group) for _, group in steps)]


def spelt_ranges(numbers: Iterable[int]) -> str:
    return ", ".join(
        f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in ranges(numbers)
    )


def slug(name: str) -> str:
    """A name made safe as one part of a path. On disk it is UTF-8, whatever the locale."""
    safe = re.sub(r"[^\w=.,+-]+", "_", name.replace(", ", ","))[:60]
    safe = safe.encode()[:LONGEST_SLUG].decode(errors="ignore")
    return os.fsdecode((safe.strip("._-") or "unnamed").encode())


def default_folders(name: str) -> Iterator[Path]:
    """`runs/NAME`, `runs/NAME-2`, and so on."""
    return (Path("runs", slug(name) + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))


def folder_names(names: Iterable[str]) -> dict[str, str]:
    """Slugs that differ even where letter case is ignored."""
    slugs: dict[str, str] = {}
    taken: set[str] = set()
    for number, name in enumerate(names, 1):
        folded = os.fsencode(slug(name)).decode().lower()
        slugs[name] = f"{slug(name)}~{number}" if folded in taken else slug(name)
        taken.add(folded)
    return slugs
