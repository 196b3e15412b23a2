"""Cuts a study into jobs: blocks of seeds of one condition."""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from slotlab.reports.folder import ranges
from slotlab.studies.condition import Condition
from slotlab.studies.errors import StudyError
from slotlab.studies.study import Study
from slotlab.training.backends import Backend
from slotlab.training.block import Block, Progress
from slotlab.training.rung import VECTOR

REPORT_SECONDS = 1.0  # a report blocks on the driver, so they are rare
LARGEST_BLOCK = 1024
NUMBERS_IN_BLOCK = 20_000_000  # learners × (weights + what a window keeps)


@dataclass(frozen=True)
class Job:
    condition: Condition
    backend: Backend
    seeds: range

    def run(self) -> Iterator[Progress]:
        """The last item carries the results."""
        with self.condition.blamed():
            block = Block(self.condition.recipe(), self.backend, self.seeds)
            while not block.done:
                yield block.advance(REPORT_SECONDS)


def choose_backends(study: Study, announce: Callable[[str], None]) -> dict[str, Backend]:
    """Each condition's back end. Conditions that differ only in numbers share one."""
    shared: dict[object, Backend] = {}
    chosen = {}
    for condition in study.conditions:
        recipe = condition.recipe()
        key = (condition.model_key, recipe.structure)
        if key not in shared:
            with condition.blamed("model"):
                shared[key] = Backend.choose(recipe)
            if lacking := shared[key].lacking:
                problem = f"Lanes lacks the operation '{lacking}', which '{condition.name}' needs"
                if recipe.training.engine == "lanes":
                    raise StudyError(f'{problem}. Set training.engine to "auto" or "torch".')
                announce(f"{problem}: falling back to torch, which is much slower.")
        chosen[condition.name] = shared[key]
    return chosen


def make_jobs(
    study: Study, backends: dict[str, Backend], missing: dict[str, list[int]], workers: int
) -> list[Job]:
    """Jobs for the missing seeds. Conditions take turns, so that all have early curves."""
    # Two jobs a worker even out the end; more would each pay for their own slowest learner.
    cuts = math.ceil(2 * workers / len(study.conditions)) if workers > 1 else 1
    columns = []
    for condition in study.conditions:
        seeds, backend = missing[condition.name], backends[condition.name]
        recipe = condition.recipe().largest()
        numbers = recipe.learner.parameters * (1 if backend.lowered else recipe.training.window)
        numbers += sum(array.size for array in recipe.remedy.begin(recipe, np.arange(1)).values())
        if recipe.phases:  # its cached values and a pool's
            width = len(recipe.machine.inputs) + recipe.learner.units + 4 * recipe.machine.outputs
            numbers += recipe.epoch_steps * (width + recipe.phases.pool)
        size = min(LARGEST_BLOCK, NUMBERS_IN_BLOCK // numbers, math.ceil(len(seeds) / cuts))
        size = study.block_size or math.ceil(max(size, 1) / VECTOR) * VECTOR
        blocks = [run[k : k + size] for run in ranges(seeds) for k in range(0, len(run), size)]
        columns.append([Job(condition, backend, block) for block in blocks])
    return [job for row in itertools.zip_longest(*columns) for job in row if job]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
