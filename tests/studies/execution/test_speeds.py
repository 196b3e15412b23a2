"""`device = "auto"`, on simulated workers of any speed."""

import heapq
import itertools
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from safetensors.numpy import save_file

from slotlab.engine.backends import LanesBackend, TorchBackend
from slotlab.studies.config.reading import read_study
from slotlab.studies.config.resources import Resources
from slotlab.studies.execution.dispatch import Dispatcher
from slotlab.studies.execution.seed_queue import SeedQueue
from slotlab.training.block import Progress

STUDY = {
    "task": {"kind": "12ax"},
    "model": {"kind": "srn"},
    "training": {"stop_when_solved": False},
}


class Speed(NamedTuple):
    """In seconds. A GPU takes as long over any block of up to `width` learners."""

    start: float
    learner: float
    width: int = 1


class Simulated:
    queue_depth, equally_fast, resources = 0.0, False, Resources(device="auto")

    def __init__(self, slots, speeds, one_process):
        self.slots, self.speeds, self.one_process = lambda: slots, speeds, one_process
        self.now, self.events, self.order, self.started = 0.0, [], itertools.count(), Counter()

    def submit(self, job_id, job):
        speed, learners = self.speeds[job.device], len(job.seeds)
        self.started[job.device] += 1
        start = speed.start * (self.started[job.device] <= self.slots()[job.device])
        training = speed.learner * max(learners, speed.width)
        for tenth in range(1, 11):
            seconds, last = start + training * tenth / 10, tenth == 10
            standing = 0, 200 * tenth, learners * last, 0, {}, {} if last else None
            news = job_id, Progress(*standing, seconds=seconds)
            heapq.heappush(self.events, (self.now + seconds, next(self.order), news))

    def receive(self):
        self.now, _, news = heapq.heappop(self.events)
        return news


def simulate(seeds, cores, core, gpu=None, one_process=False, backend=LanesBackend()):  # noqa: B008
    """The seconds that it takes, and the seeds that a GPU trains."""
    study = read_study(STUDY)
    missing = {(name := study.conditions[0].name): range(seeds)}
    queue = SeedQueue(study, {name: backend}, missing, one_process=one_process)
    slots = {"cuda": int(bool(gpu)), "cpu": cores}
    pool, trained = (
        Simulated(slots, {"cpu": core, "cuda": gpu}, one_process),
        {"cpu": [], "cuda": []},
    )
    for work, progress, _ in Dispatcher(pool, print).drain(queue.take):
        queue.speeds.update(work, progress)
        if progress.learners is not None:
            trained[work.job.device] += work.job.seeds
    assert sorted(trained["cpu"] + trained["cuda"]) == [*range(seeds)]
    return pool.now, len(trained["cuda"])


@pytest.mark.parametrize("cores", [1, 2, 16])
@pytest.mark.parametrize("learner", [0.001, 0.1])
def test_no_gpu_makes_a_study_slower(cores, learner):
    """The 5% is for blocks that are cut differently."""
    core = Speed(4, learner)
    for seeds in (20, 1000, 30_000):
        without, _ = simulate(seeds, cores, core)
        for start, times in itertools.product([10, 600], [0.02, 1, 50]):
            seconds, _ = simulate(seeds, cores, core, Speed(start, learner / times, 4096))
            assert seconds <= 1.05 * without, (seeds, start, times)


@pytest.mark.parametrize("times", [2, 8, 50])
def test_a_long_study_gains_nearly_all_of_a_gpus_speed(times):
    core, seeds = Speed(4, 0.1), 200_000
    seconds, on_gpu = simulate(seeds, 8, core, Speed(10, 0.1 / times, 2048))
    assert seconds < 1.2 * seeds * 0.1 / (8 + times)
    assert on_gpu / seeds == pytest.approx(times / (8 + times), abs=0.05)


@pytest.mark.parametrize(
    ("seeds", "learner", "times", "on_gpu"),
    [
        (10_000, 0.001, 50, 0),
        (300, 10, 50, 0),
        (30_000, 0.1, 50, 30_000 - 128),
        (30_000, 0.1, 0.5, 2048),
    ],
)
def test_one_process_tries_a_gpu_only_for_a_long_study_and_keeps_the_faster(
    seeds, learner, times, on_gpu
):
    gpu = Speed(10, learner / times, 2048)
    assert simulate(seeds, 1, Speed(4, learner), gpu, one_process=True)[1] == on_gpu


def test_the_torch_fallback_stays_on_the_cores():
    assert simulate(30_000, 2, Speed(4, 1), Speed(1, 0.001), backend=TorchBackend())[1] == 0


def test_idle_cores_never_throw_away_an_earlier_runs_checkpoint(tmp_path):
    study, slots = read_study(STUDY), {"cuda": 1, "cpu": 4}
    save_file(saved := {"seed": np.arange(5000)}, file := tmp_path / "saved")
    store = SimpleNamespace(saved=lambda *_: [(file, saved)], path=lambda *_: file)
    name = study.conditions[0].name
    queue = SeedQueue(study, {name: LanesBackend()}, {name: range(5000)}, store)
    work = queue.take("cuda", slots)
    work.job = replace(work.job, device="cuda")
    assert queue.take("cpu", slots) is None
    assert not work.withdrawn
