"""The decision surface of a net with two inputs and no memory. A cascade has one at each size."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from slotlab.training.setup import Setup

COLUMNS = ("kind", "units", "y", "x", "x2", "response")
CELLS, MARGIN = 80, 1.08


def surfaces(setup: Setup, history: Iterable[tuple[int, nn.Module]]) -> dict[str, NDArray[Any]]:
    """Rows of the kind `case` are the training cases. A `strip` is a run of cells that answer 1.

    `history` has the net's units and its module, at each size.
    """
    task = setup.task
    plain = len(task.inputs) == len(task.responses) == 2 and setup.encoding.heads == 1
    if not (plain and task.truth_table and not task.blocks and not setup.learner.state_size):
        return {}
    machine, (symbols, _) = setup.machine, task.truth_table.script(1)
    points, answers = machine.features[symbols], machine.response[machine.walk(symbols)]
    rows: list[tuple[Any, ...]] = []
    edges = np.linspace(-1, 1, CELLS + 1) * MARGIN * np.abs(points).max()
    centres = torch.tensor(edges[1:] + edges[:-1], dtype=torch.float32) / 2
    grid = torch.cartesian_prod(centres, centres).flip(1)
    for size, module in history:
        with torch.no_grad():
            logits = setup.encoding.loss.logits(torch.vmap(partial(module, ()))(grid)[1])
        ones = (logits[:, 1] > logits[:, 0]).view(CELLS, CELLS).int().numpy()
        changes = np.diff(ones, prepend=0, append=0)
        (row, first), (_, last) = np.nonzero(changes > 0), np.nonzero(changes < 0)
        strips = zip(centres[row].tolist(), edges[first], edges[last], strict=True)
        rows += [("strip", size, *strip, 1) for strip in strips]
    cases = [("case", size, y, x, x, k) for (x, y), k in zip(points.tolist(), answers, strict=True)]
    return dict(zip(COLUMNS, map(np.array, zip(*cases, *rows, strict=True)), strict=True))
