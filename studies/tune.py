"""Runs jobs as Ray Tune trials, from a child process.

The child is Ray's driver. So Ray's settings, logs and signal handlers never touch the caller, who
may be a notebook with a Ray connection of its own, and who alone writes the run folder. Requests
and news cross a pipe. When that pipe closes, for whatever reason, the child takes Ray down.
"""

import contextlib
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import psutil

from slotlab.studies import cluster
from slotlab.studies.errors import IncompleteRun

TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # the run folder is the record; Tune's is never read
}


class Request(NamedTuple):
    jobs: bytes  # opaque to the child, which thereby never imports torch
    trials: int
    workers: int
    address: str | None
    folder: str


def run_on_tune(
    jobs: Sequence[Any], workers: int, address: str | None, log: Path
) -> Generator[tuple[int, Any]]:
    """Yield `(job number, news)`, where the news is a `Progress`, or a string if the job failed."""
    # Socket paths may have 107 bytes, which a long TMPDIR would use up.
    scratch = tempfile.mkdtemp(prefix="slotlab-", dir="/tmp")
    request = Request(pickle.dumps(jobs), len(jobs), workers, address, str(Path.cwd()))
    with log.open("wb") as noise:
        child = subprocess.Popen(
            [sys.executable, "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=noise,
            cwd=scratch,
            env=os.environ | TUNE_SETTINGS,
            start_new_session=True,  # Ctrl-C is the caller's to handle
        )
    assert child.stdin
    assert child.stdout
    try:
        pickle.dump(request, child.stdin)
        child.stdin.flush()
        waiting = set(range(len(jobs)))
        while waiting:
            number, news = pickle.load(child.stdout)
            if number is None:
                raise IncompleteRun(news)
            news = pickle.loads(news) if isinstance(news, bytes) else news
            if isinstance(news, str) or news.learners is not None:
                waiting.discard(number)
            yield number, news
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        raise IncompleteRun("Ray stopped before every trial had run.") from None
    finally:
        with contextlib.suppress(BrokenPipeError):
            child.stdin.close()
        child.stdout.close()
        try:
            child.wait(5)
        except subprocess.TimeoutExpired:
            _kill_descendants(psutil.Process(child.pid))
            child.kill()
            child.wait()
        shutil.rmtree(scratch, ignore_errors=True)


def serve() -> NoReturn:
    """The child's whole life."""
    pipe, scratch = os.fdopen(os.dup(1), "wb"), str(Path.cwd())
    os.dup2(2, 1)
    request: Request = pickle.load(sys.stdin.buffer)

    def send(number: int | None, news: bytes | str) -> None:
        pickle.dump((number, news), pipe)
        pipe.flush()

    def end() -> NoReturn:
        _kill_descendants(psutil.Process())
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    def end_with_caller() -> None:
        os.read(0, 1)
        end()

    threading.Thread(target=end_with_caller, daemon=True).start()
    try:
        if request.address:
            cluster.join(request.address)
        else:
            cluster.start(scratch)
        from slotlab.studies.trial import fit

        fit(request, scratch, send)
    except Exception as error:
        send(None, str(error) if isinstance(error, IncompleteRun) else f"Ray failed: {error!r}")
    finally:
        end()


def _kill_descendants(process: psutil.Process) -> None:
    """Ray has nothing to save, and its own shutdown takes a second or more."""
    while alive := [p for p in process.children(recursive=True) if _running(p)]:
        for descendant in alive:
            with contextlib.suppress(psutil.NoSuchProcess):
                descendant.kill()


def _running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
