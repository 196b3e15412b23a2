"""Registry of the data files of `table` tasks, under content-hashed names that workers share."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from slotlab.reports.store.names import user_path
from slotlab.studies.config.settings import Table
from slotlab.studies.digests import file_digest, stat_signature
from slotlab.studies.errors import StudyError
from slotlab.tasks.data import DATASETS
from slotlab.tasks.data.dataset import LARGEST_FILE, Dataset

if TYPE_CHECKING:
    from slotlab.reports.store.folder import Run

BEFORE_0_4 = "before-0.4/"  # prefix for a file that is read as releases before 0.4 read it
_PATHS: dict[str, Path] = {}


def register_table_file(path: str, folder: Path) -> str:
    """Register a file, and return its name in a run folder, as `data/spam-3fa9c41b07de.csv`."""
    file = (folder / user_path(path)).absolute()
    if path in _PATHS and not stat_signature(file):
        return path
    if not path:
        raise StudyError("task.path is empty. Give the file, as in --set task.path=my.csv.")
    try:
        if (size := file.stat().st_size) > LARGEST_FILE:
            raise StudyError(f"{file} has {size:,} bytes, and the limit is {LARGEST_FILE:,}.")
    except OSError as error:
        raise StudyError(f"task.path: cannot read {file}: {error.strerror}.") from None
    if not (digest := _short_digest(file)):
        raise StudyError(f"task.path: {file} is not a file that can be read.")
    stem = "".join(c if c.isalnum() else "-" for c in file.stem.removesuffix(f"-{digest}"))[:40]
    _PATHS[name := f"data/{stem}-{digest}{file.suffix.lower()}"] = file
    return name


def table_path(name: str) -> Path:
    return _PATHS[name]


def register_on_worker(files: Mapping[str, tuple[str, bytes]], scratch: Path) -> None:
    """Register files on a worker: by path on this machine, or else from the bytes sent."""
    for name, (path, content) in files.items():
        _PATHS[name] = Path(path)
        if content:
            _PATHS[name] = scratch / Path(name).name
            _PATHS[name].write_bytes(content)


def checked_table_path(name: str) -> Path:
    """The path of a registered file. Raises ValueError if its content has changed."""
    if not (digest := _short_digest(path := _PATHS[name])) or f"-{digest}" not in name:
        raise ValueError("it has changed since the run began")
    return path


def read_dataset(kind: str, settings: Table) -> Dataset:
    """The rows of a task, from its checked settings. Raises ValueError or OSError."""
    read = DATASETS[kind]
    if "path" not in settings:
        return read(**settings)
    if settings["path"].startswith(BEFORE_0_4):
        from slotlab.tasks.data.reading.before_0_4 import table_before_0_4 as read
    return read(**settings | {"path": str(checked_table_path(settings["path"]))})


def with_original_reader(tables: Table, run: "Run") -> Table:
    """A saved condition's tables, set to read its file as the release that ran it did."""
    if run.release < (0, 4) and tables["task"].get("kind") == "table":
        name = register_table_file(tables["task"]["path"], run.path)
        _PATHS[BEFORE_0_4 + name] = _PATHS[name]
        for stage in [tables, *tables["curriculum"].get("stages", [])]:
            stage["task"]["path"] = BEFORE_0_4 + name
    return tables


def inputs_at(data: Dataset, positions: Any) -> NDArray[Any]:
    """The inputs of the rows at these positions in the file, in the file's units.

    The result is float32, unless that would lose a column's spread.
    """
    try:
        wanted = np.asarray(positions)
    except ValueError:  # lists of several lengths
        wanted = np.asarray(None)
    if wanted.ndim > 1 or (wanted.size and wanted.dtype.kind not in "iu"):
        raise StudyError(
            f"rows are given by their positions from 0, as in [0, 1], not as {positions!r:.60}. "
            "To give a model values of your own, pass it a tensor of them."
        )
    places = np.arange(len(data.x)) if data.places is None else data.places
    length, wanted = data.rows_in_file or len(places), wanted.astype(np.int64)
    if (beyond := (wanted < -length) | (wanted >= length)).any():
        raise StudyError(f"there is no row {wanted[beyond][0]}: they run from 0 to {length - 1}.")
    rows = places.searchsorted(wanted % length).clip(max=len(places) - 1)
    if (absent := places[rows] != wanted % length).any():
        raise StudyError(
            f"row {wanted[absent][0]} of the table was left out, since it has no target or is not "
            "data. To ask a model about it, pass it a tensor of the row's values."
        )
    x, units = data.x[rows], data.x_units
    return np.asarray(x if units.are_plain else x * units.unit + units.offset)


@contextmanager
def frame_as_file(data: Any) -> Iterator[str]:
    """A data frame, an array or `(X, y)`, as a Parquet file that lasts as long as the `with`."""
    import pyarrow.parquet

    from slotlab.tasks.data.reading.in_memory import as_arrow

    with tempfile.TemporaryDirectory(prefix="slotlab-") as scratch:
        try:
            pyarrow.parquet.write_table(as_arrow(data), path := Path(scratch, "frame.parquet"))
        except (TypeError, ValueError, OverflowError, RuntimeError) as error:
            raise StudyError(f"data cannot be read as a table: {error}.") from None
        yield str(path)


def _short_digest(file: Path) -> str:
    """The first 12 digits of a file's digest, or an empty string if it cannot be read."""
    return (file_digest(file) or "")[:12]
