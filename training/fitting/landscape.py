"""What a finished run shows of nets that learnt rows: a slice of the loss, and what heads share."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from slotlab.engine.rule import Population, group, named, select
from slotlab.tasks.data.splits import TEST, TRAIN
from slotlab.training.backends import Backend
from slotlab.training.fitting.marker import Marker
from slotlab.training.recipe import Recipe
from slotlab.training.table_buffer import Table

PLACES = np.linspace(-0.25, 1.5, 36)
MOST_ROWS, MOST_NETS, FEWEST_HEADS = 2000, 64, 3


def loss_slice(recipe: Recipe, backend: Backend, learner: Population) -> Table:
    """Along the line from its weights at birth, at 0, through its final ones, at 1."""
    born = group(recipe.learner.population(learner["seed"].tolist()), "weights")
    copies, marker = select(learner, np.zeros(len(PLACES), int)), Marker(recipe, backend)
    with np.errstate(invalid="ignore", over="ignore"):  # the learner may have diverged
        for name, end in group(learner, "weights").items():
            line = born[name] + np.multiply.outer(PLACES, (end - born[name])[0])
            copies |= named("weights", {name: line})
    losses = {
        f"{name}_loss": marker.marks(copies, part, MOST_ROWS).loss[:, 0]
        for name, part in (("train", TRAIN), ("test", TEST))
    }
    return {"place": PLACES} | losses


def sharing(recipe: Recipe, learners: Population) -> pd.DataFrame | None:
    """For each pair of heads, the rank correlation of their sensitivities to the last hidden layer.

    An output's sensitivity to a unit is the size of its weight from it. It is a mean over nets.
    """
    lesson: Any = recipe.machine.lesson
    heads, readout = lesson.data.heads, learners.get("weights/readout.weight")
    if (
        len(heads) < FEWEST_HEADS
        or readout is None
        or readout.shape[1] != recipe.machine.outputs
        or readout.shape[2] < 3
    ):
        return None
    firsts = np.cumsum([0, *(head.outputs for head in heads[:-1])])
    sizes = np.add.reduceat(np.abs(readout[:MOST_NETS]), firsts, 1)
    ranks = stats.rankdata(sizes[np.isfinite(sizes).all((1, 2))], axis=2)
    ranks = (ranks - ranks.mean(2, keepdims=True)) / (ranks.std(2, keepdims=True) + 1e-12)
    a, b = np.triu_indices(len(heads), 1)
    each, names = (
        (ranks @ ranks.mT)[:, a, b] / ranks.shape[2],
        np.array([head.name for head in heads]),
    )
    if not len(each):
        return None
    pairs = pd.DataFrame(
        {"head": names[a], "other": names[b], "correlation": each.mean(0), "nets": len(each)}
    )
    variables = lesson.data.variables
    return pairs.assign(
        shared=[len(variables[i] & variables[j]) for i, j in zip(a, b, strict=True)]
        if variables
        else np.nan
    )
