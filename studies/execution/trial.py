"""A job as a Tune trial. Import this only once Ray has been started or joined.

A new actor costs seconds, and Tune ends one if no trial is waiting when its own is over. So a
trial that has done its job idles until another is waiting, and the actor keeps its compiled code.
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

from slotlab.studies.config.tables.table_files import received
from slotlab.studies.errors import Failure
from slotlab.studies.execution.tune import Request

Send = Callable[[int | str, object], None]
IDLE_STEP, LONGEST_IDLE, BETWEEN_COUNTS = 0.03, 30, 1  # seconds


class Parcel:
    """A job's bytes. Tune would copy a config, print it, and keep it for ever."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    def __deepcopy__(self, _: object) -> "Parcel":
        return self

    def opened(self) -> bytes:
        content, self.content = self.content, b""
        return content


class BlockTrial(tune.Trainable):  # type: ignore[misc]
    def setup(self, config: dict[str, Any], request: Request) -> None:
        self.request = request
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self.news, self.idle_since = self._news(config["parcel"].opened()), 0.0
        return True

    @functools.cached_property
    def worker(self) -> Any:
        from slotlab.studies.jobs import Worker

        received(self.request.tables, Path(self.logdir))
        node = f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()[:8]}"
        return Worker(node if self.request.address else "local", Path(self.logdir))

    def step(self) -> dict[str, Any]:
        if self.idle_since:
            time.sleep(IDLE_STEP)
            return {"idle": True, "done": time.monotonic() - self.idle_since > LONGEST_IDLE}
        with contextlib.suppress(OSError):  # where it exists, a model's relative paths start there
            os.chdir(self.request.folder)
        news = next(self.news)
        if last := not news or isinstance(news, Failure) or news.learners is not None:
            self.idle_since = time.monotonic()
        return {"idle": last, "news": news and pickle.dumps(news)}

    def _news(self, content: bytes) -> Iterator[Any]:
        worker = self.worker
        yield from worker.run(pickle.loads(content)) if content else [None]


class Desk(tune.search.Searcher):  # type: ignore[misc]
    """Makes a trial of each job that the caller sends."""

    def __init__(self, jobs: "queue.SimpleQueue[Any]") -> None:
        super().__init__(metric="idle", mode="max")
        self.jobs, self.devices = jobs, dict[str, str]()
        self.waiting = Counter[str]()  # by device, the trials that no actor has been freed for
        self.unstarted: set[str] = set()

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        try:  # with no trial to attend to, Tune would sleep for a second
            number, device, content = self.jobs.get(block=not self.devices)
        except queue.Empty:
            return None
        self.devices[trial_id] = device
        self.unstarted.add(trial_id)
        self.waiting[device] += 1
        return {"job": number, "device": device, "parcel": Parcel(content)}

    def started(self, trial_id: str) -> None:
        self.unstarted.discard(trial_id)
        self.waiting &= Counter(self.devices[own] for own in self.unstarted)

    def makes_way(self, trial_id: str, result: dict[str, Any]) -> bool:
        device = self.devices[trial_id]
        if leaves := bool(result["idle"] and self.waiting[device]):
            self.waiting[device] -= 1
        return leaves

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.started(trial_id)
        self.devices.pop(trial_id, None)

    def save(self, checkpoint_path: str) -> None:
        """The run folder is the record."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class Relay(tune.Callback):  # type: ignore[misc]
    """Results travel through Ray, so no file system need be shared."""

    def __init__(self, send: Send, desk: Desk) -> None:
        self.send, self.desk = send, desk

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.Callback, ()  # Tune pickles its callbacks, and a pipe cannot be pickled

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        self.desk.started(trial.trial_id)

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        trial.config["parcel"].opened()
        if news := result.pop("news", None):
            self.send(trial.config["job"], news)

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        cause = getattr(trial.get_pickled_error(), "cause", None)
        failure = Failure(repr(cause) if cause else "its worker process died", "lost")
        self.send(trial.config["job"], pickle.dumps(failure))


def fit(request: Request, scratch: str, jobs: "queue.SimpleQueue[Any]", send: Send) -> None:
    """It ends only when the caller does."""
    resources, desk = request.resources, Desk(jobs)
    for _ in range(request.warm):
        jobs.put((-1, "cpu", b""))
    threading.Thread(target=_count_slots, args=(request, send), daemon=True).start()
    tune.Tuner(
        tune.with_resources(
            tune.with_parameters(BlockTrial, request=request),
            lambda config: tune.PlacementGroupFactory([resources.request(config["device"])]),
        ),
        tune_config=tune.TuneConfig(search_alg=desk, num_samples=-1, reuse_actors=True),
        run_config=tune.RunConfig(
            name="study",
            storage_path=scratch,
            callbacks=[Relay(send, desk)],
            stop=lambda trial_id, result: desk.makes_way(trial_id, result),
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()


def _count_slots(request: Request, send: Send) -> None:
    """Nodes come and go."""
    known = None
    while True:
        slots = request.resources.slots(node["Resources"] for node in ray.nodes() if node["Alive"])
        if slots != known:
            send("slots", known := slots)
        time.sleep(BETWEEN_COUNTS)
