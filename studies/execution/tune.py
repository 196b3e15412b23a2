"""A pool of workers on Ray Tune, which is driven from a child process.

So Ray's settings, logs and signal handlers never touch the caller, who may be a notebook with a Ray
connection of its own, and who alone writes the run folder. Jobs and news cross a pipe. When that
pipe closes, for whatever reason, the child takes Ray down.
"""

import contextlib
import os
import pickle
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import psutil

from slotlab.studies import cluster
from slotlab.studies.config.resources import Resources, Slots
from slotlab.studies.errors import Failure, IncompleteRun
from slotlab.studies.memory import UNDER_A_LIMIT, address_space

if TYPE_CHECKING:
    from slotlab.studies.jobs import Job
    from slotlab.training.block import Progress

TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # the run folder is the record; Tune's is never read
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the caller decides how many wait
}


class Request(NamedTuple):
    resources: Resources
    address: str | None
    warm: int  # workers to start before there is any job for them
    folder: str
    tables: dict[str, tuple[str, bytes]]  # each one's path, or for another machine its bytes


class OnTune:
    """It starts Ray at once, and waits for it only when the slots are first asked for."""

    queued, one_process = 0.5, False

    def __init__(self, request: Request) -> None:
        self.request, self.resources, self._slots = request, request.resources, Slots()
        # Socket paths may have 107 bytes, which a long TMPDIR would use up.
        self._scratch = tempfile.mkdtemp(prefix="slotlab-", dir="/tmp")
        self._log: Any = tempfile.TemporaryFile()  # noqa: SIM115
        self._child: Any = subprocess.Popen(
            [sys.executable, "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=self._scratch,
            env=(UNDER_A_LIMIT if address_space() else {}) | dict(os.environ) | TUNE_SETTINGS,
            start_new_session=True,  # Ctrl-C is the caller's to handle
        )
        self._send(request)

    @property
    def alike(self) -> bool:
        return not (self.request.address or self.slots().get("cuda"))

    def slots(self) -> Slots:
        while not self._slots:
            self.receive()
        return self._slots

    def submit(self, number: int, job: "Job") -> None:
        self._send((number, job.device, pickle.dumps(job)))  # the child has no torch

    def receive(self) -> "tuple[int, Progress | Failure] | None":
        try:
            subject, news = pickle.load(self._child.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise IncompleteRun("Ray stopped before every trial had run.") from None
        if subject == "failed":
            raise IncompleteRun(news)
        if subject == "slots":
            self._slots = news
            return None
        return subject, pickle.loads(news)

    def log(self) -> bytes:
        """Ray's output, with whatever the models have printed."""
        return os.pread(self._log.fileno(), os.fstat(self._log.fileno()).st_size, 0)

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.close()
        self._child.stdout.close()
        try:
            self._child.wait(2)
        except subprocess.TimeoutExpired:
            _kill_descendants(psutil.Process(self._child.pid))
            self._child.kill()
            self._child.wait()
        self._log.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _send(self, message: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # then `receive` will say why
            pickle.dump(message, self._child.stdin)
            self._child.stdin.flush()


def serve() -> NoReturn:
    """The child's whole life."""
    pipe, scratch, lock = os.fdopen(os.dup(1), "wb"), str(Path.cwd()), threading.Lock()
    os.dup2(2, 1)
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def send(subject: int | str, news: object) -> None:
        with lock:
            pickle.dump((subject, news), pipe)
            pipe.flush()

    def end() -> NoReturn:
        _kill_descendants(psutil.Process())
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        finally:
            end()

    threading.Thread(target=listen, daemon=True).start()
    try:
        request: Request = jobs.get()
        if request.address:
            cluster.join(request.address)
        else:
            cluster.start(scratch, num_cpus=cluster.cores())
        from slotlab.studies.execution.trial import fit

        fit(request, scratch, jobs, send)
    except Exception as error:
        send("failed", str(error) if isinstance(error, IncompleteRun) else f"Ray failed: {error!r}")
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
