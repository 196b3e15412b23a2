"""A pool of workers on Ray Tune, driven from a child process.

The child keeps Ray's settings, logs and signal handlers away from the caller, which may be a
notebook with its own Ray connection. Only the caller writes the run folder. Jobs and progress cross
a pipe, and when that closes, for whatever reason, the child shuts Ray down.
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
from typing import TYPE_CHECKING, Any, NoReturn

import psutil

from slotlab.studies import cluster
from slotlab.studies.config.resources import Slots
from slotlab.studies.errors import Failure, IncompleteRun
from slotlab.studies.memory import LOW_MEMORY_ENV, address_space_limit

if TYPE_CHECKING:
    from slotlab.studies.jobs import Job
    from slotlab.training.block import Progress

TUNE_ENV = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # the run folder is the record; Tune's is never read
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the caller decides how many wait
}


class TunePool:
    """A `Pool` that starts Ray at once, but waits for it only at the first call of `slots`."""

    queue_depth, one_process = 0.5, False

    def __init__(self, request: cluster.ClusterRequest) -> None:
        self.request, self.resources, self._slots = request, request.resources, Slots()
        # Socket paths may have 107 bytes, which a long TMPDIR would use up.
        self._scratch = tempfile.mkdtemp(prefix="slotlab-", dir="/tmp")
        self._log: Any = tempfile.TemporaryFile()  # noqa: SIM115
        defaults = LOW_MEMORY_ENV if address_space_limit() else {}
        self._child: Any = subprocess.Popen(
            [sys.executable, "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=self._scratch,
            env=defaults | dict(os.environ) | TUNE_ENV,
            start_new_session=True,  # Ctrl-C is the caller's to handle
        )
        self._send(request)

    @property
    def equally_fast(self) -> bool:
        return not (self.request.address or self.slots().get("cuda"))

    def slots(self) -> Slots:
        while not self._slots:
            self.receive()
        return self._slots

    def submit(self, job_id: int, job: "Job") -> None:
        self._send((job_id, job.device, pickle.dumps(job)))  # the child has no torch

    def receive(self) -> "tuple[int, Progress | Failure] | None":
        try:
            topic, message = pickle.load(self._child.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise IncompleteRun("Ray stopped before every trial had run.") from None
        if topic == "failed":
            raise IncompleteRun(message)
        if topic == "slots":
            self._slots = message
            return None
        return topic, pickle.loads(message)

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
        with contextlib.suppress(BrokenPipeError):  # `receive` reports why the child ended
            pickle.dump(message, self._child.stdin)
            self._child.stdin.flush()


def serve() -> NoReturn:
    """Entry point of the child process. It reads jobs from stdin and writes progress to stdout."""
    pipe, scratch, lock = os.fdopen(os.dup(1), "wb"), str(Path.cwd()), threading.Lock()
    os.dup2(2, 1)
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def send(topic: int | str, message: object) -> None:
        with lock:
            pickle.dump((topic, message), pipe)
            pipe.flush()

    def shut_down() -> NoReturn:
        _kill_descendants(psutil.Process())
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        finally:
            shut_down()

    threading.Thread(target=listen, daemon=True).start()
    try:
        request: cluster.ClusterRequest = jobs.get()
        if request.address:
            cluster.join(request.address)
        else:
            cluster.start(scratch, num_cpus=cluster.cores())
        from slotlab.studies.execution.trial import run_tuner

        run_tuner(request, scratch, jobs, send)
    except Exception as error:
        send("failed", str(error) if isinstance(error, IncompleteRun) else f"Ray failed: {error!r}")
    finally:
        shut_down()


def _kill_descendants(process: psutil.Process) -> None:
    """Stop Ray by force. It has nothing to save, and a clean shutdown takes a second or more."""
    while alive := [p for p in process.children(recursive=True) if _running(p)]:
        for descendant in alive:
            with contextlib.suppress(psutil.NoSuchProcess):
                descendant.kill()


def _running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
