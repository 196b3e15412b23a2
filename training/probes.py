"""Decides who meets the criterion and is due for a probe, and has those probes taken."""

from collections.abc import Iterator

import numpy as np

from slotlab.engine.rule import Engine, Population, group, named, select
from slotlab.training import criteria
from slotlab.training.epochs import Epochs
from slotlab.training.evaluation import Examiner
from slotlab.training.learner import frozen
from slotlab.training.life import NEVER, Flags, Floats, Rows
from slotlab.training.recipe import Recipe

UNKNOWN, FAILS, PASSES = range(3)


def count_epoch(
    recipe: Recipe, arrays: Population, live: Flags, final: Flags, errors: Floats
) -> tuple[Flags, Rows]:
    """Who meets the criterion after this epoch, and who is probed now. `progress` moves on."""
    training, age = recipe.training, arrays["progress/epochs"]
    meets = live & criteria.meets(recipe, arrays, final & (errors == 0))
    eligible = meets if training.probe_when == "criterion" else final
    if not training.probe_after_solved:
        eligible = eligible & (arrays["progress/solved_at"] == NEVER)
    rows = np.flatnonzero(eligible)
    if len(rows):
        last = arrays["progress/probed_at"][rows]
        rows = rows[(last == NEVER) | (age[rows] - last >= training.probe_every)]
        arrays["progress/probed_at"][rows] = age[rows]
        arrays["progress/probes"][rows] += 1
    return meets, rows


def probe(examiner: Examiner, engine: Engine, epochs: Epochs, rows: Rows, final: Flags) -> Rows:
    """Those of `rows` that pass now. `final` marks the live learners in their last stage.

    A GPU takes as long over one learner's probe as over a thousand. So if epochs have been trained
    ahead, the probes that they will probably need are taken now too. That forecast decides nothing:
    a probe that it missed is taken when it is due.
    """
    arrays, steps = epochs.cohort.arrays, epochs.recipe.training.probe_steps
    if not epochs.trained:
        return examiner.probe(engine, arrays, rows, steps)
    if (epochs.trained[0].probes[rows] == UNKNOWN).any():
        batches = [rows, *_forecast(epochs, final)]
        every = np.concatenate(batches)
        later = np.repeat(np.arange(len(batches)), [len(batch) for batch in batches])
        states = select(named("initial_state", group(arrays, "initial_state")), every)
        learners = frozen(epochs.gathered(batches) | states) | {"seed": arrays["seed"][every]}
        clean = examiner.passes(engine, learners, arrays["progress/epochs"][every] + later, steps)
        for k, batch in enumerate(batches):
            epochs.trained[k].probes[batch] = np.where(clean[later == k], PASSES, FAILS)
    return np.asarray(rows[epochs.trained[0].probes[rows] == PASSES])


def _forecast(epochs: Epochs, final: Flags) -> Iterator[Rows]:
    """Who is probed after each coming epoch, if nobody passes. At most a cohort's worth in all."""
    progress = {key: array.copy() for key, array in group(epochs.cohort.arrays, "progress").items()}
    room = len(final)
    for epoch in epochs.trained[1:]:
        progress["epochs"] += 1
        errors = epoch.tally().errors
        _, rows = count_epoch(epochs.recipe, named("progress", progress), final, final, errors)
        if (room := room - len(rows)) < 0:
            return
        yield rows
