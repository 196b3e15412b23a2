"""The criterion: clean epochs in a row or, at any step, a streak of so many right answers."""

from typing import Any

import numba
import numpy as np

from slotlab.engine.rule import Population, Steps, named
from slotlab.tasks.sampler import Sample
from slotlab.training.recipe import Recipe
from slotlab.training.table_buffer import Table

RUN, STEPS, LOOPS, STEPS_THEN, LOOPS_THEN = range(5)  # the columns of `streak/counts`


def begin(recipe: Recipe, learners: int) -> Population:
    counts = {"counts": np.zeros((learners, 5), np.int64)}
    return named("streak", counts) if recipe.training.criterion_streak else {}


def follow(recipe: Recipe, arrays: Population, sample: Sample, records: Steps) -> None:
    """Only answers in the last stage join a run, but every stage's steps and loops count."""
    if goal := recipe.training.criterion_streak:
        final = arrays["curriculum/position"] == recipe.curriculum.final
        openers = recipe.curriculum.openers
        _follow(arrays["streak/counts"], goal, final, openers, sample, records["error"])


def meets(recipe: Recipe, arrays: Population, clean: Any) -> Any:
    """Count an epoch. A streak is met by whoever is on one, or has just completed its first."""
    arrays["progress/clean_epochs"][:] = epochs = (arrays["progress/clean_epochs"] + 1) * clean
    if not recipe.training.criterion_streak:
        return epochs >= recipe.training.criterion_epochs
    counts = arrays["streak/counts"]
    just = (counts[:, STEPS_THEN] > 0) & (arrays["progress/criterion_at"] == 0)
    return just | (counts[:, RUN] >= recipe.training.criterion_streak)


def columns(population: Population) -> Table:
    if (counts := population.get("streak/counts")) is None:
        return {}
    then = np.where(counts[:, [STEPS_THEN]] > 0, counts[:, [STEPS_THEN, LOOPS_THEN]], np.nan)
    found = {"steps_to_criterion": then[:, 0], "loops_to_criterion": then[:, 1]}
    return found | {"loops": counts[:, LOOPS].astype(float)}


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def _follow(counts: Any, goal: int, final: Any, openers: Any, sample: Any, errors: Any) -> None:
    for step in range(len(errors)):
        for k in range(len(counts)):
            counts[k, STEPS] += 1
            counts[k, LOOPS] += openers[sample.symbol[step, k]]
            if final[k] and sample.response[step, k] >= 0:
                counts[k, RUN] = (counts[k, RUN] + 1) * (errors[step, k] == 0)
                if counts[k, RUN] == goal and not counts[k, STEPS_THEN]:
                    counts[k, STEPS_THEN], counts[k, LOOPS_THEN] = (
                        counts[k, STEPS],
                        counts[k, LOOPS],
                    )
