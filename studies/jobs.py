"""A job is a block of seeds of one condition. A worker runs one after another."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from slotlab.engine.backend import Backend
from slotlab.engine.cuda import driver
from slotlab.engine.rule import Population
from slotlab.studies.code.plugins import install
from slotlab.studies.code.snapshot import Snapshot
from slotlab.studies.code.user_code import UserCode
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.provenance import (
    Provenance,
    model_name,
    model_sums,
    other_sums,
    other_versions,
    task_digest,
    versions_of,
)
from slotlab.studies.errors import Failure
from slotlab.studies.gpu_failures import TooManyLearners, gpu_failure
from slotlab.studies.memory import is_out_of_memory, out_of_memory
from slotlab.studies.sizes import room_on_gpu
from slotlab.training.block import Block, Progress

REPORT_SECONDS = 1.0  # a report blocks on the driver, so they are rare


@dataclass(frozen=True)
class Job:
    condition: Condition
    seeds: Sequence[int]
    backend: Backend | None = None  # the worker can choose it too
    saved: Population | None = None  # a state to go on from
    device: str = "cpu"
    checkpoint_seconds: float = 30
    expected: Provenance | None = None  # what the worker must have, if it is another process


@dataclass(frozen=True)
class ProgressWithReads(Progress):
    """Progress, and the digests of the files that the user's code first read during training."""

    reads: dict[str, str] = field(default_factory=dict)


class Mismatch(ValueError):
    """This worker would not train what the study's other workers do."""


class Worker:
    """Runs jobs in this process. The user's files are written to `scratch`, if they must be."""

    def __init__(self, node: str = "local", scratch: Path | None = None) -> None:
        self.node, self.scratch = node, scratch
        self.checked: set[object] = set()  # the `check_key` and `net_key` of users' learners
        self.snapshots: dict[str, Snapshot] = {}
        self.versions: dict[str, str] | None = None

    def run(self, job: Job) -> Iterator[Progress | Failure]:
        """Trains a job. The last item carries the results, or says what went wrong.

        A failure that is not the condition's own counts as `lost`. So the job is tried again, and
        a search does not take it for a bad trial.
        """
        code, plugins = self._kept(job.condition.code), self._kept(job.condition.plugins)
        job = replace(job, condition=replace(job.condition, code=code, plugins=plugins))
        watched = [each.snapshot.data for each in (*code.values(), *plugins.values())]
        try:
            for progress in self._run(job):
                if progress.learners is not None or progress.checkpoint:
                    for data in watched:
                        data.check()
                    if late := {str(k): v for data in watched for k, v in data.late.items()}:
                        progress = ProgressWithReads(**vars(progress), reads=late)
                yield progress
        except Mismatch as error:
            yield Failure(str(error), "lost")
        except (Exception, SystemExit) as error:
            if job.device == "cuda" and (failure := gpu_failure(error, len(job.seeds))):
                yield failure
            elif is_out_of_memory(error):
                yield Failure(out_of_memory(), "lost")
            elif problems := [data.problem for data in watched if data.problem]:
                yield Failure(problems[0], "lost")
            else:
                yield Failure(str(error) if isinstance(error, ValueError) else repr(error), "error")

    def _kept(self, named: dict[str, UserCode]) -> dict[str, UserCode]:
        """The user's code, as the first job brought it, so that each file is executed only once."""
        for code in named.values():
            if self.snapshots.setdefault(code.snapshot.token, code.snapshot) is code.snapshot:
                code.snapshot.scratch, code.snapshot.data.frozen = self.scratch, True
        return {
            key: replace(code, snapshot=self.snapshots[code.snapshot.token])
            for key, code in named.items()
        }

    def _check(self, condition: Condition, expected: Provenance) -> None:
        self.versions = self.versions or versions_of(expected.versions)
        for name in other_versions(self.versions, expected.versions):
            raise Mismatch(
                f"the worker on {self.node} has version {self.versions[name]} of {name}, but the "
                f"run has {expected.versions[name]}. Install the same versions on every node."
            )
        if task_digest(condition) != expected.tasks.get(condition.name):
            raise Mismatch(
                f"its task gives other steps in a worker on {self.node}. Take all chance from "
                "`random`, sort any set before choosing from it, and list its data in `files`."
            )
        sums = expected.models.get(model_name(condition))
        if sums and other_sums(sums, model_sums(condition)):
            raise Mismatch(
                f"its model is another in a worker on {self.node}. Seed any generator of its own, "
                "make what it takes from the environment a setting, and list its data in `files`."
            )

    def _backend(self, condition: Condition) -> Backend:
        """The back end for a job that brings none, as a search's trial of a new model does."""
        if condition.has_users_learner and condition.check_key not in self.checked:
            condition.check()
            self.checked.add(condition.check_key)
        return condition.backend(self.checked)

    def _run(self, job: Job) -> Iterator[Progress]:
        condition = job.condition
        began = checkpointed = time.monotonic()
        install(condition.plugins)
        if job.expected:
            self._check(condition, job.expected)
        with condition.user_errors():
            trainer, backend = condition.trainer(), job.backend or self._backend(condition)
            if job.device == "cuda":
                backend = backend.on(gpu := driver.gpu())
                fits = room_on_gpu(gpu.free_bytes(), trainer, backend)
                if 0 < fits < len(job.seeds) and not job.saved:
                    raise TooManyLearners(fits)
            block = Block(trainer, backend, job.seeds, saved=job.saved)
            while not block.done:
                seconds = min(REPORT_SECONDS, job.checkpoint_seconds)
                progress = block.advance(seconds, continued=not trainer.task.blocks)
                if results := progress.tables.get("results"):
                    where = {"device": job.device, "node": self.node}
                    results |= {k: np.repeat(v, len(results["seed"])) for k, v in where.items()}
                if not block.done and time.monotonic() - checkpointed >= job.checkpoint_seconds:
                    progress = replace(progress, checkpoint=block.state())
                    checkpointed = time.monotonic()
                yield replace(progress, seconds=time.monotonic() - began)


def choose_backends(
    conditions: Iterable[Condition], announce: Callable[[str], None]
) -> dict[str, Backend]:
    """Each condition's back end. `announce` is told of each model that falls back to torch."""
    chosen, compared, announced = {}, set[object](), set[object]()
    for condition in conditions:
        chosen[condition.name] = backend = condition.backend(compared)
        if backend.lacking and (key := (condition.model_key, backend.lacking)) not in announced:
            announced.add(key)
            announce(
                f"Lanes lacks the operation '{backend.lacking}', which '{condition.name}' needs: "
                "falling back to torch, which is much slower."
            )
    return chosen
