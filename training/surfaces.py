"""The decision surface of a net with two inputs and no memory. A cascade has one at each size."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from slotlab.engine.rule import Population
from slotlab.training.recipe import Recipe

COLUMNS = ("kind", "units", "y", "x", "x2", "response")
CELLS, MOST_SIZES, MARGIN = 80, 8, 1.08


def surfaces(recipe: Recipe, learner: Population, units: int) -> dict[str, NDArray[Any]]:
    """Rows of the kind `case` are the training cases. A `strip` is a run of cells that answer 1."""
    machine = recipe.machine
    plain = len(machine.inputs) == len(machine.responses) == 2 and recipe.encoding.heads == 1
    if not (plain and machine.truth_table and not machine.blocks and not recipe.learner.state_size):
        return {}
    module = recipe.learner.module(learner, 0)
    symbols, _ = machine.truth_table.script(1)
    points, answers = machine.features[symbols], machine.response[machine.walk(symbols)]
    rows = [("case", units, y, x, x, k) for (x, y), k in zip(points.tolist(), answers, strict=True)]
    edges = np.linspace(-1, 1, CELLS + 1) * MARGIN * np.abs(points).max()
    centres = torch.tensor(edges[1:] + edges[:-1], dtype=torch.float32) / 2
    sizes = (
        np.unique(np.linspace(0, units, MOST_SIZES).round().astype(int))
        if recipe.phases
        else [units]
    )
    for size in sizes:
        with torch.no_grad():
            if recipe.phases:
                module.get_parameter("readout")[:] = torch.tensor(
                    learner["cascade/readouts"][0, size]
                )
            grid = torch.cartesian_prod(centres, centres).flip(1)
            logits = recipe.loss.logits(torch.vmap(lambda x: module((), x)[1])(grid))
        ones = (logits[:, 1] > logits[:, 0]).view(CELLS, CELLS).int().numpy()
        changes = np.diff(ones, prepend=0, append=0)
        (row, first), (_, last) = np.nonzero(changes > 0), np.nonzero(changes < 0)
        strips = zip(centres[row].tolist(), edges[first], edges[last], strict=True)
        rows += [("strip", size, *strip, 1) for strip in strips]
    return dict(zip(COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))
