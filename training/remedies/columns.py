"""At each boundary the live column is frozen, and a newborn one takes its place."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import nn

from slotlab.engine.rule import Population, group
from slotlab.models.columns import Columns, SlottedColumns, inner_layers
from slotlab.training.curriculum import Curriculum
from slotlab.training.remedies.remedy import BOUNDARIES, TASK, Boundary, Build, Remedy
from slotlab.training.setup import Setup
from slotlab.training.types import Rows

MOST_COLUMNS = 32


@dataclass(frozen=True)
class Progressive(Remedy):
    """Grow a column for each task, which can read the frozen ones (Rusu et al. 2016)."""

    told = (BOUNDARIES, TASK)
    lateral: ClassVar[bool] = True

    def wrapper(self, curriculum: Curriculum, model: nn.Module) -> Callable[[Build], nn.Module]:
        if curriculum.order == "mixed":
            raise ValueError("its stages are mixed, so it would need a column for every epoch")
        if (count := curriculum.most_runs) > MOST_COLUMNS:
            raise ValueError(f"it would need {count} columns, and the limit is {MOST_COLUMNS}")
        joined = inner_layers(model, len(curriculum.task.inputs)) if self.lateral else []
        kind = SlottedColumns if hasattr(model, "slot_axes") else Columns
        return lambda build: kind(build, count, len(curriculum.tasks), joined)

    def consolidate(self, setup: Setup, arrays: Population, boundary: Boundary) -> None:
        born, reads = arrays["fixed/model/born"], arrays["fixed/model/reads"]
        rows, task_of = boundary.rows, setup.curriculum.task_of
        turns, columns = born[rows].sum(1).astype(int), np.eye(reads.shape[2])
        for turn in np.unique(turns):
            _swap(arrays, rows[turns == turn], turn, len(columns))
        born[rows, turns] = 1
        reads[rows, task_of[boundary.left]] = columns[turns]
        reads[rows, task_of[arrays["curriculum/stage"][rows]]] = columns[-1]
        boundary.restart(rows)


@dataclass(frozen=True)
class Fresh(Progressive):
    """A fresh net for each task: the reference for transfer."""

    lateral = False


def _swap(arrays: Population, rows: Rows, turn: int, columns: int) -> None:
    """The live column changes places with this frozen one. Its laterals are copied, and cleared."""
    frozen = group(arrays, "fixed/model")
    pairs = []
    for name, live in (group(arrays, "weights") | frozen).items():
        other = frozen.get(name.replace("live.", f"frozen.{turn}.", 1))
        if name.startswith("live.model."):
            pairs.append((live, other))
        elif name.startswith("live.lateral"):
            if other is not None:
                other[rows] = live[rows, :, : other.shape[2]]
            live[rows] = 0
    for kind in ("state", "initial_state", "window/state"):
        parts = group(arrays, kind)
        size = len(parts) // columns
        last = len(parts) - size
        pairs += [(parts[str(last + k)], parts[str(turn * size + k)]) for k in range(size)]
    for live, other in pairs:
        assert other is not None
        live[rows], other[rows] = other[rows], live[rows]
