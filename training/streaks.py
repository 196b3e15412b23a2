"""A criterion of so many right answers in a row, which is counted step by step."""

from typing import Any

import numba
import numpy as np

from slotlab.engine.rule import Population, Steps, named
from slotlab.tasks.sampler import Sample
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table

RUN, STEPS, LOOPS, FIRST_STEPS, FIRST_LOOPS = range(5)  # the columns of `streak/counts`


def begin(setup: Setup, learners: int) -> Population:
    counts = {"counts": np.zeros((learners, 5), np.int64)}
    return named("streak", counts) if setup.training.criterion_streak else {}


def follow(setup: Setup, arrays: Population, sample: Sample, records: Steps) -> None:
    """Only answers in the last stage join a run, but every stage's steps and loops count."""
    if goal := setup.training.criterion_streak:
        final = arrays["curriculum/position"] == setup.curriculum.final
        openers = setup.curriculum.openers
        _follow(arrays["streak/counts"], goal, final, openers, sample, records["error"])


def meets(arrays: Population, goal: int) -> Any:
    """Flags the learners that are on a streak of this length, or have just ended their first."""
    counts = arrays["streak/counts"]
    just = (counts[:, FIRST_STEPS] > 0) & (arrays["progress/criterion_at"] == 0)
    return just | (counts[:, RUN] >= goal)


def columns(population: Population) -> Table:
    """The results' columns for the steps and outer loops that the first streak took."""
    if (counts := population.get("streak/counts")) is None:
        return {}
    then = np.where(counts[:, [FIRST_STEPS]] > 0, counts[:, [FIRST_STEPS, FIRST_LOOPS]], np.nan)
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
                if counts[k, RUN] == goal and not counts[k, FIRST_STEPS]:
                    counts[k, FIRST_STEPS] = counts[k, STEPS]
                    counts[k, FIRST_LOOPS] = counts[k, LOOPS]
