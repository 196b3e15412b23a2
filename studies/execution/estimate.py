"""What a study could take at most: for `--dry-run`, and to refuse one that cannot fit."""

import shutil
import time
from pathlib import Path
from typing import NamedTuple

from slotlab.engine.backend import Backend
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.search.plan import Space
from slotlab.studies.config.study import Study
from slotlab.studies.errors import StudyError
from slotlab.studies.jobs import choose_backends
from slotlab.studies.sizes import largest_block
from slotlab.training.block import Block
from slotlab.training.trainer import Trainer

MOST_ROWS = 500_000_000  # of the curves
DRIVER, WORKER, RAY = 1.4e9, 0.8e9, 0.8e9  # bytes, before any learner
REPORT, BYTES_PER_ROW, OTHER_ROWS = 30e6, 14, 80
START, COMPILING, BIRTH, VERIFYING = 20, 4, 0.002, 0.08  # seconds; the last for 358 weights
TIMED_SEEDS, TIMED_STEPS, MARGIN = 32, 600, 1.5


class Estimate(NamedTuple):
    learners: int
    searching: int  # further learners, in the search's trials
    seconds: float
    memory: float
    disk: float


def check_room(study: Study, folder: Path) -> None:
    """Refuses a study that is sure to be too large. Curves that could stop early do not count."""
    rows = weights = 0
    for condition in study.conditions:
        footprint = (trainer := condition.trainer()).footprint()
        rows += 0 if trainer.training.stop_when_solved else footprint.curve_rows * len(study.seeds)
        weights += trainer.learner.parameters * len(study.seeds)
    if rows > MOST_ROWS:
        raise StudyError(
            f"the curves would have {rows:,} rows, and the limit is {MOST_ROWS:,}. "
            "Raise training.log_every."
        )
    home = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (folder / "learners").exists() and 4 * weights > (free := shutil.disk_usage(home).free):
        raise StudyError(
            f"the learners' weights alone would take {4 * weights / 1e6:,.0f} MB, and {home} has "
            f"{free / 1e6:,.0f} MB free."
        )


def estimate(study: Study, workers: int, on_ray: bool) -> Estimate:
    """The cost if no learner were ever solved. Each distinct net is timed here, on the CPU."""
    seeds, plan = len(study.seeds), study.search
    conditions = list(map(_costliest, plan.spaces.values())) if plan else study.conditions
    backends, rates = choose_backends(conditions, lambda _: None), dict[object, float]()
    seconds = block = disk = 0.0
    searching = 0
    for condition in conditions:
        trainer, backend = condition.trainer(), backends[condition.name]
        largest, footprint = trainer.largest(), trainer.footprint()
        if (net := condition.net_key(trainer, backend)) not in rates:
            with condition.user_errors():
                rates[net] = _seconds_per_step(largest, backend)
            seconds += workers * COMPILING * (1 + largest.learner.units - trainer.learner.units)
        per_learner = BIRTH + _steps(trainer) * rates[net]
        seconds += seeds * per_learner
        if study.verify is not None:
            seconds += seeds * VERIFYING * max(1, footprint.weights / 358)
        if plan and plan.spaces[condition.name].ranges:
            searching += (learners := plan.settings.trials * plan.settings.seeds)
            share = plan.cap(plan.spaces[condition.name]) / trainer.training.max_epochs
            seconds += learners * per_learner * share + plan.settings.trials * COMPILING
        cases = trainer.training.window * len(trainer.learning.rule.case_shapes)
        state = sum(array.nbytes for array in largest.population([0]).values())
        state += 4 * (footprint.held + cases) + 1000
        rows = footprint.curve_rows + OTHER_ROWS * (1 + len(trainer.curriculum.stages))
        size = min(seeds, study.block_size or largest_block(footprint, "cpu", backend.compiles))
        tape = 0 if backend.compiles else 4 * footprint.window
        block = max(block, size * (8 * state + tape + 200 * rows + 100_000))
        disk += seeds * (2 * state + 2 * BYTES_PER_ROW * rows)
    learners, ray = seeds * len(conditions), RAY + workers * WORKER if on_ray else 0
    memory = DRIVER + 8000 * learners + workers * block + ray
    return Estimate(learners, searching, START + MARGIN * seconds / workers, memory, REPORT + disk)


def _costliest(space: Space) -> Condition:
    """A search's costliest trial: the largest sizes, and the shortest window."""
    changes = {}
    for key, setting in space.ranges.items():
        values = list(setting.choices.values())
        if all(type(value) is int for value in values):
            changes[key] = min(values) if key[1] == "window" else max(values)
    return space.condition(changes)


def _steps(trainer: Trainer) -> float:
    """The most steps that one learner takes. A step with frozen weights counts as half."""
    training, tests = trainer.training, trainer.tests
    probes = training.max_epochs / trainer.footprint().probe_every
    per_run = training.max_epochs * trainer.epoch_steps + probes * training.probe_steps / 2
    runs = 1 + 2 * len(tests.relearning) + bool(trainer.donor())
    suites = sum(part.steps for suite in tests.suites for part in suite.parts)
    scoring = trainer.analysis.score_steps * len(trainer.curriculum.stages) ** 2
    return runs * per_run + (training.test_steps + 3 * suites + scoring) / 2


def _seconds_per_step(trainer: Trainer, backend: Backend) -> float:
    if not trainer.full_batch:
        window = trainer.training.window
        steps = min(trainer.epoch_steps, -(-TIMED_STEPS // window) * window)
        trainer = trainer.with_training(epoch_steps=steps, max_epochs=100, stop_when_solved=False)
    loop = Block(trainer, backend, range(TIMED_SEEDS)).loop
    loop.epoch()
    before, began = loop.age.sum(), time.perf_counter()
    for _ in range(2):
        if loop.live.any():
            loop.epoch()
    steps = max(loop.age.sum() - before, 1) * trainer.epoch_steps
    return float((time.perf_counter() - began) / steps * trainer.footprint().slowdown)
