"""Study gated working memories with thousands of seeds instead of twenty. Start with `run`."""

# Slow imports are inside the functions, so that the command line shows help and errors at once.
import contextlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slotlab.numba_cache import ensure_numba_cache
from slotlab.reports.store.errors import FolderError
from slotlab.studies.errors import IncompleteRun, StudyError

if TYPE_CHECKING:
    from slotlab.runs import Run

__all__ = ["FolderError", "IncompleteRun", "StudyError", "load", "run"]

ensure_numba_cache()


def run(
    study: str | Path | Mapping[str, Any],
    *,
    out: str | Path | None = None,
    seeds: int | None = None,
    set: Mapping[str, Any] | None = None,
    data: Any = None,
    local: bool = False,
    address: str | None = None,
    quiet: bool = False,
    trust: bool = False,
) -> "Run":
    """Run a shipped study, a study file or a dict like one, and write its run folder and report.

    `set` changes settings. A class or a generator may stand wherever a study could name its file.
    `data` replaces a `table` task's file with a data frame, a NumPy array or a pair `(X, y)`.
    `local` trains in this process, and `address` on an existing Ray cluster. `trust` allows a run
    folder's `study.toml` to run code that you have not run before.

    Bad input raises `StudyError` or `FolderError`, before any training. `IncompleteRun` says which
    seeds did not finish.

    >>> run = slotlab.run("12ax", out="runs/quick", seeds=32, set={"training.window": 20})
    >>> run.results.groupby("condition")["epochs_to_solved"].median()
    """
    from slotlab.launch import checked_study, pool_for
    from slotlab.live_code import as_files
    from slotlab.studies.code.trust import trusting
    from slotlab.studies.code.user_code import forget_loaded
    from slotlab.studies.config.tables.table_files import frame_as_file
    from slotlab.terminal import escape_unprintable

    forget_loaded()
    with contextlib.ExitStack() as stack:
        stack.enter_context(escape_unprintable())
        if data is not None:
            set = {**(set or {}), "task.path": stack.enter_context(frame_as_file(data))}
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slotlab-")))
        live: list[Path] = []
        document, changes = as_files([study, set], scratch, live)
        stack.enter_context(trusting(trust, changes))
        stack.callback(forget_loaded)
        checked = checked_study(document, seeds, changes, local=local, address=address, live=live)
        pool = stack.enter_context(pool_for(checked, local=local, address=address))
        from slotlab.pipeline import run_study

        return run_study(checked, out, pool, quiet=quiet)


def load(folder: str | Path, *, trust: bool = False) -> "Run":
    """Open a run folder. Its tables, such as `results`, `events` and `slots`, are data frames.

    Opening it runs none of its code. `trust` lets methods such as `model` and `verify` run code
    that you have not run before.

    >>> run = slotlab.load("runs/12ax")
    >>> run.results.value_counts(["condition", "status"])
    """
    from slotlab.runs import Run

    return Run(folder, trust=trust)
