"""What a study could take at most: for `--dry-run`, and to refuse one that cannot fit."""

import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from slotlab.studies.config.condition import Condition
from slotlab.studies.config.search.plan import Space
from slotlab.studies.config.study import Study
from slotlab.studies.errors import StudyError
from slotlab.studies.jobs import choose_backends
from slotlab.studies.sizes import Footprint
from slotlab.training.backends import Backend
from slotlab.training.block import Block
from slotlab.training.recipe import Recipe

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
    """Only what is certain counts: a study that could stop early is given its chance."""
    rows = weights = 0
    for condition in study.conditions:
        footprint = Footprint.of(recipe := condition.recipe())
        rows += footprint.rows * (not recipe.training.stop_when_solved) * len(study.seeds)
        weights += recipe.learner.parameters * len(study.seeds)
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
    """As if no learner were ever solved. Each distinct net is timed here, on the CPU."""
    seeds, plan = len(study.seeds), study.search
    conditions = list(map(_costliest, plan.spaces.values())) if plan else study.conditions
    backends, rates = choose_backends(conditions, lambda _: None), dict[int, float]()
    seconds = block = disk = searching = 0.0
    for condition in conditions:
        recipe, backend = condition.recipe(), backends[condition.name]
        if id(backend) not in rates:
            with condition.blamed():
                rates[id(backend)] = _seconds_per_step(recipe.largest(), backend)
            seconds += (
                workers * COMPILING * (1 + recipe.largest().learner.units - recipe.learner.units)
            )
        footprint, life = Footprint.of(recipe), BIRTH + _steps(recipe) * rates[id(backend)]
        seconds += seeds * life + seeds * VERIFYING * (study.verify is not None) * max(
            1, footprint.weights / 358
        )
        if plan and plan.spaces[condition.name].ranges:
            searching += (learners := plan.settings.trials * plan.settings.seeds)
            share = plan.cap(plan.spaces[condition.name]) / recipe.training.max_epochs
            seconds += learners * life * share + plan.settings.trials * COMPILING
        state = sum(array.nbytes for array in recipe.largest().population([0]).values())
        state += (
            4 * footprint.held + 4 * recipe.training.window * len(recipe.rule.case_shapes) + 1000
        )
        rows = footprint.rows + OTHER_ROWS * (1 + len(recipe.curriculum.stages))
        size = min(seeds, study.block_size or footprint.largest_block("cpu", bool(backend.lowered)))
        working = 8 * state + 4 * footprint.window * (not backend.lowered) + 200 * rows + 100_000
        block = max(block, size * working)
        disk += seeds * (2 * state + 2 * BYTES_PER_ROW * rows)
    learners = seeds * len(conditions)
    memory = DRIVER + 8000 * learners + workers * block + on_ray * (RAY + workers * WORKER)
    return Estimate(
        learners, int(searching), START + MARGIN * seconds / workers, memory, REPORT + disk
    )


def _costliest(space: Space) -> Condition:
    """The largest sizes, and the shortest window."""
    changes = {}
    for key, own in space.ranges.items():
        values = list(own.choices.values())
        if all(type(value) is int for value in values):
            changes[key] = min(values) if key[1] == "window" else max(values)
    return space.condition(changes)


def _steps(recipe: Recipe) -> float:
    """Of one learner. A frozen step counts as half."""
    training, tests = recipe.training, recipe.tests
    probes = training.max_epochs / (8 if recipe.phases else training.probe_every)
    life = training.max_epochs * recipe.epoch_steps + probes * training.probe_steps / 2
    lives = 1 + 2 * len(tests.relearning) + bool(recipe.growth and recipe.growth.donor)
    suites = sum(part.steps for suite in tests.suites for part in suite.parts)
    scoring = recipe.analysis.score_steps * len(recipe.curriculum.stages) ** 2
    return lives * life + (training.test_steps + 3 * suites + scoring) / 2


def _seconds_per_step(recipe: Recipe, backend: Backend) -> float:
    if not recipe.phases:
        window = recipe.training.window
        short = {"epoch_steps": min(recipe.epoch_steps, -(-TIMED_STEPS // window) * window)}
        training = recipe.training.model_copy(
            update=short | {"max_epochs": 100, "stop_when_solved": False}
        )
        recipe = replace(
            recipe, training=training, growth=recipe.growth and replace(recipe.growth, donor=None)
        )
    rung = Block(recipe, backend, range(TIMED_SEEDS)).rung
    rung.epoch()
    before, began = rung.age.sum(), time.perf_counter()
    for _ in range(2):
        if rung.live.any():
            rung.epoch()
    seconds = (time.perf_counter() - began) / max(rung.age.sum() - before, 1) / recipe.epoch_steps
    widening = 1 + recipe.learner.units / (len(recipe.machine.inputs) + 7) if recipe.phases else 1
    return float(seconds * widening)
