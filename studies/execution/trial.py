"""Runs each job as a Ray Tune trial. Import this only after Ray has been started or joined.

A new actor costs seconds, and Tune stops an actor if no trial is pending when its trial ends. So a
finished trial idles until another is pending, and the actor keeps its compiled code.
"""

import contextlib
import functools
import os
import pickle
import queue
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ray
from ray import tune

from slotlab.studies.cluster import ClusterRequest
from slotlab.studies.config.tables.table_files import register_on_worker
from slotlab.studies.errors import Failure

Send = Callable[[int | str, object], None]
IDLE_STEP, MAX_IDLE, SLOT_POLL_INTERVAL = 0.03, 30, 1  # seconds


class Payload:
    """A pickled job, readable once. Tune would copy a plain config, print it and keep it."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    def __deepcopy__(self, _: object) -> "Payload":
        return self

    def take(self) -> bytes:
        content, self.content = self.content, b""
        return content


class BlockTrial(tune.Trainable):  # type: ignore[misc]
    def setup(self, config: dict[str, Any], request: ClusterRequest) -> None:
        self.request = request
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self.updates, self.idle_since = self._run_job(config["payload"].take()), 0.0
        return True

    @functools.cached_property
    def worker(self) -> Any:
        from slotlab.studies.jobs import Worker

        register_on_worker(self.request.tables, Path(self.logdir))
        node = f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()[:8]}"
        return Worker(node if self.request.address else "local", Path(self.logdir))

    def step(self) -> dict[str, Any]:
        if self.idle_since:
            time.sleep(IDLE_STEP)
            return {"idle": True, "done": time.monotonic() - self.idle_since > MAX_IDLE}
        with contextlib.suppress(OSError):  # for a model's relative paths, if this node has it
            os.chdir(self.request.cwd)
        update = next(self.updates)
        if last := not update or isinstance(update, Failure) or update.learners is not None:
            self.idle_since = time.monotonic()
        return {"idle": last, "update": update and pickle.dumps(update)}

    def _run_job(self, content: bytes) -> Iterator[Any]:
        worker = self.worker
        yield from worker.run(pickle.loads(content)) if content else [None]


class JobSearcher(tune.search.Searcher):  # type: ignore[misc]
    """A Tune searcher that suggests one trial for each job that the caller sends."""

    def __init__(self, jobs: "queue.SimpleQueue[Any]") -> None:
        super().__init__(metric="idle", mode="max")
        self.jobs, self.devices = jobs, dict[str, str]()
        self.waiting = Counter[str]()  # by device, pending trials with no actor freed for them
        self.unstarted: set[str] = set()

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        try:  # block if no trial is live, or else Tune would sleep for a second
            job_id, device, content = self.jobs.get(block=not self.devices)
        except queue.Empty:
            return None
        self.devices[trial_id] = device
        self.unstarted.add(trial_id)
        self.waiting[device] += 1
        return {"job": job_id, "device": device, "payload": Payload(content)}

    def started(self, trial_id: str) -> None:
        self.unstarted.discard(trial_id)
        self.waiting &= Counter(self.devices[trial] for trial in self.unstarted)

    def should_stop(self, trial_id: str, result: dict[str, Any]) -> bool:
        device = self.devices[trial_id]
        if stops := bool(result["idle"] and self.waiting[device]):
            self.waiting[device] -= 1
        return stops

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.started(trial_id)
        self.devices.pop(trial_id, None)

    def save(self, checkpoint_path: str) -> None:
        """Save nothing, since runs resume from the run folder."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class ProgressCallback(tune.Callback):  # type: ignore[misc]
    """Forwards trials' results to the caller through Ray, so nodes need no shared file system."""

    def __init__(self, send: Send, searcher: JobSearcher) -> None:
        self.send, self.searcher = send, searcher

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.Callback, ()  # Tune pickles its callbacks, and a pipe cannot be pickled

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        self.searcher.started(trial.trial_id)

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        trial.config["payload"].take()  # frees the bytes
        if update := result.pop("update", None):
            self.send(trial.config["job"], update)

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        cause = getattr(trial.get_pickled_error(), "cause", None)
        failure = Failure(repr(cause) if cause else "its worker process died", "lost")
        self.send(trial.config["job"], pickle.dumps(failure))


def run_tuner(
    request: ClusterRequest, scratch: str, jobs: "queue.SimpleQueue[Any]", send: Send
) -> None:
    """Run a trial for each job in `jobs`. Continues until the caller closes its pipe."""
    resources, searcher = request.resources, JobSearcher(jobs)
    for _ in range(request.prestarted):
        jobs.put((-1, "cpu", b""))
    threading.Thread(target=_report_slots, args=(request, send), daemon=True).start()
    tune.Tuner(
        tune.with_resources(
            tune.with_parameters(BlockTrial, request=request),
            lambda config: tune.PlacementGroupFactory([resources.request(config["device"])]),
        ),
        tune_config=tune.TuneConfig(search_alg=searcher, num_samples=-1, reuse_actors=True),
        run_config=tune.RunConfig(
            name="study",
            storage_path=scratch,
            callbacks=[ProgressCallback(send, searcher)],
            stop=lambda trial_id, result: searcher.should_stop(trial_id, result),
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()


def _report_slots(request: ClusterRequest, send: Send) -> None:
    """Send the cluster's slots whenever they change, as nodes join and leave."""
    known = None
    while True:
        slots = request.resources.slots(node["Resources"] for node in ray.nodes() if node["Alive"])
        if slots != known:
            send("slots", known := slots)
        time.sleep(SLOT_POLL_INTERVAL)
