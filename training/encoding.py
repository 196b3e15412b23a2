"""From a task's symbols to a model's inputs, and from its outputs to those of one head."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slotlab.engine.rule import Steps, Tensors
from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Sample
from slotlab.training.targets import Targets

FEW_SYMBOLS = 64  # up to so many, it is quicker for the engine to look their inputs up


@dataclass(frozen=True)
class Encoding:
    features: NDArray[np.float32]  # `[symbol, input]`
    outputs: int  # of one head
    heads: int  # 1, or one for each task
    targets: Targets | None  # for regression
    by_value: bool = False  # a case brings its inputs, even if there are few symbols

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        symbols, inputs = self.features.shape
        seen = {"symbol": ()} if symbols <= FEW_SYMBOLS and not self.by_value else {"x": (inputs,)}
        wanted = {} if self.targets is None else {"target": (self.outputs,), "tolerance": ()}
        return {**seen, **wanted, "response": (), **({"task": ()} if self.heads > 1 else {})}

    def cases(self, sample: Sample) -> Steps:
        fields = sample._asdict() | (self.targets.cases(sample) if self.targets else {})
        return {
            k: fields[k] if k != "x" else looked_up(self.features, sample.symbol)
            for k in self.shapes
        }

    def for_task(self, machine: Machine) -> "Encoding":
        """For marking the steps of another form of the task."""
        return replace(self, targets=Targets.of(machine))

    def inputs(self, case: Tensors) -> Tensor:
        if "x" in case:
            return case["x"]
        x = (case["symbol"] == torch.arange(len(self.features))).float()
        one_hot = np.array_equal(self.features, np.eye(len(self.features)))
        return x if one_hot else x @ torch.tensor(self.features)

    def head(self, outputs: Tensor, case: Tensors) -> Tensor:
        if self.heads == 1:
            return outputs
        own = case["task"] == torch.arange(self.heads)
        return outputs.view(self.heads, -1).where(own[:, None], 0).sum(0)

    def mixed(self, draws: NDArray[np.float32]) -> NDArray[np.float32]:
        """From `[step, input, learner]` draws, inputs whose units each copy a random symbol."""
        from slotlab.tasks.draws import mixed

        return np.asarray(mixed(self.features, draws))


def looked_up(table: Any, rows: NDArray[Any]) -> NDArray[np.float32]:
    """`[step, column, learner]`, from `[step, learner]` rows of a table."""
    found: NDArray[np.float32] = np.take(np.asarray(table, like=rows), rows, 0).swapaxes(1, 2)
    return found
