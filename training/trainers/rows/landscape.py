"""What a finished run shows of nets that learnt rows: a slice of the loss, and what heads share."""

from typing import Any

import numpy as np

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population, group, named, select
from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.data.splits import TEST, TRAIN
from slotlab.tasks.task import required
from slotlab.training.evaluation.rows import RowEvaluator
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table, flat_table

PLACES = np.linspace(-0.25, 1.5, 36)
MOST_ROWS, MOST_NETS, FEWEST_HEADS = 2000, 64, 3


def loss_slice(setup: Setup, backend: Backend, learner: Population) -> Table:
    """One learner's loss along a line: 0 is its initial weights, and 1 its final ones."""
    born = group(setup.learner.population(learner["seed"].tolist()), "weights")
    copies, evaluator = select(learner, np.zeros(len(PLACES), int)), RowEvaluator(setup, backend)
    with np.errstate(invalid="ignore", over="ignore"):  # the learner may have diverged
        for name, end in group(learner, "weights").items():
            line = born[name] + np.multiply.outer(PLACES, (end - born[name])[0])
            copies |= named("weights", {name: line})
    losses = {
        f"{name}_loss": evaluator.marks(copies, part, MOST_ROWS).loss[:, 0]
        for name, part in (("train", TRAIN), ("test", TEST))
    }
    return {"place": PLACES} | losses


def sharing(setup: Setup, learners: Population) -> Table:
    """For each pair of heads, the rank correlation of their sensitivities to the last hidden layer.

    An output's sensitivity to a unit is the size of its weight from it. It is a mean over nets.
    """
    from scipy import stats  # it is slow to import

    data = required(RowTask, setup.task).data
    heads, readout = data.heads, learners.get("weights/readout.weight")
    if len(heads) < FEWEST_HEADS or readout is None:
        return {}
    if readout.shape[1] != setup.task.outputs or readout.shape[2] < 3:
        return {}
    firsts = np.cumsum([0, *(head.outputs for head in heads[:-1])])
    sizes = np.add.reduceat(np.abs(readout[:MOST_NETS]), firsts, 1)
    ranks = stats.rankdata(sizes[np.isfinite(sizes).all((1, 2))], axis=2)
    ranks = (ranks - ranks.mean(2, keepdims=True)) / (ranks.std(2, keepdims=True) + 1e-12)
    a, b = np.triu_indices(len(heads), 1)
    correlations = (ranks @ ranks.mT)[:, a, b] / ranks.shape[2]
    names = np.array([head.name for head in heads])
    if not len(correlations):
        return {}
    shared: Any = np.nan
    if variables := data.variables:
        shared = [len(variables[i] & variables[j]) for i, j in zip(a, b, strict=True)]
    mean, nets = correlations.mean(0), len(correlations)
    return flat_table(head=names[a], other=names[b], correlation=mean, nets=nets, shared=shared)
